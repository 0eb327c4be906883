import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import Ajv from "ajv";
import addFormats from "ajv-formats";
import { buildClientSchema, parse, validate } from "graphql";

const require = createRequire(import.meta.url);

function once(make) {
  let value: unknown;
  return () => {
    value ??= make();
    return value;
  };
}

/** OpenAPI's `nullable` as plain JSON Schema. The descriptions put it beside `enum` and `allOf`, where Ajv refuses it. */
function toJsonSchema(value) {
  if (Array.isArray(value)) return value.map(toJsonSchema);
  if (value === null || typeof value !== "object") return value;
  const { nullable, discriminator, example, examples, oneOf, properties, ...rest } = value;
  const schema = Object.fromEntries(Object.entries(rest).map(([key, item]) => [key, toJsonSchema(item)]));
  if (properties) {
    schema.properties = Object.fromEntries(Object.entries(properties).map(([key, item]) => [key, toJsonSchema(item)]));
  }
  // GitHub's own answers often fit more than one branch.
  if (oneOf) schema.allOf = [...(schema.allOf ?? []), { anyOf: toJsonSchema(oneOf) }];
  return nullable ? { if: { type: "null" }, else: schema } : schema;
}

/** One published description. A schema is compiled when it is first needed, with only the parts that it refers to. */
function load(name) {
  const document = JSON.parse(readFileSync(require.resolve(`${name}/generated/api.github.com.json`), "utf8"));
  const ajv = new Ajv({
    strict: false,
    validateSchema: false,
    inlineRefs: false,
    logger: false,
    code: { optimize: false },
  });
  addFormats(ajv);
  // Some fields that GitHub fills with a URI template are described as plain URIs.
  for (const format of ["uri", "uri-template"]) ajv.addFormat(format, (text) => URL.canParse(text));
  ajv.addFormat("email", /@/);
  const follow = (item) =>
    item?.$ref
      ?.split("/")
      .slice(1)
      .reduce((at, key) => at[key], document) ?? item;
  const added = new Set();
  const link = (schema) =>
    JSON.parse(JSON.stringify(toJsonSchema(schema)), (key, value) => {
      if (key !== "$ref" || typeof value !== "string") return value;
      const id = value.split("/").at(-1);
      if (!added.has(id)) {
        added.add(id);
        ajv.addSchema(link(follow({ $ref: value })), id);
      }
      return id;
    });
  const compiled = new Map();
  const check = (schema, data) => {
    if (!compiled.has(schema)) compiled.set(schema, ajv.compile(link(schema)));
    const test = compiled.get(schema);
    return test(data) ? [] : [ajv.errorsText(test.errors.slice(0, 4))];
  };
  return { document, follow, check };
}

const rest = once(() => {
  const description = load("@octokit/openapi");
  const { schemas } = description.document.components;
  // GitHub gives null here for an outdated comment or one on a whole file, as its webhooks' description says.
  for (const name of ["line", "original_line"]) schemas["pull-request-review-comment"].properties[name].nullable = true;
  // A label without a description has null there, as every other description of a label says.
  schemas["pull-request-simple"].properties.labels.items.properties.description.nullable = true;
  // An installation's account is described as a user and an enterprise at once. It is one or the other.
  schemas.installation.properties.account = { anyOf: schemas.installation.properties.account.allOf };
  return description;
});
const webhooks = once(() => load("@octokit/openapi-webhooks"));
export const publishedSchema = once(() => {
  const path = join(dirname(require.resolve("@octokit/openapi/package.json")), "../graphql-schema/schema.json");
  return buildClientSchema(JSON.parse(readFileSync(path, "utf8")), { assumeValid: true });
});

/** The simulator's own routes, and GitHub's web pages, which the descriptions leave out. */
const undescribed = /^\/(_sim|login|settings|organizations|apps|github-apps)\//;

function checkGraphql({ byApp, body, reply }) {
  if (!byApp) return [];
  try {
    const errors = validate(publishedSchema(), parse(body.query)).map(({ message }) => message);
    const unknown = errors.length === 0 && reply?.errors && !("data" in reply);
    return unknown ? [`the simulator could not run this document: ${reply.errors[0].message}`] : errors;
  } catch (error) {
    return [error.message];
  }
}

function checkRequest(operation, { query, body }) {
  const { follow, check } = rest();
  const parameters = (operation.parameters ?? []).map(follow).filter((parameter) => parameter.in === "query");
  const problems = [...query].flatMap(([name, text]) => {
    const schema = parameters.find((parameter) => parameter.name === name)?.schema;
    if (!schema) return [`unknown query parameter ${name}`];
    const value =
      ["integer", "boolean"].includes(follow(schema).type) && /^(\d+|true|false)$/.test(text) ? JSON.parse(text) : text;
    return check(schema, value).map((problem) => `query parameter ${name}: ${problem}`);
  });
  const schema = operation.requestBody?.content["application/json"]?.schema;
  if (schema && (body !== undefined || operation.requestBody.required)) {
    problems.push(...check(schema, body).map((problem) => `request: ${problem}`));
  }
  // GitHub ignores a field that it does not know, which hides a misspelling.
  const known = schema ? follow(schema).properties : {};
  if (known && !Array.isArray(body)) {
    problems.push(...Object.keys(body ?? {}).flatMap((key) => (key in known ? [] : `unknown request field ${key}`)));
  }
  return problems;
}

function checkReply(operation, { status, reply }) {
  const { follow, check } = rest();
  if (status === 500 && reply.message.startsWith("The simulator failed")) return [reply.message];
  // The descriptions list only some of each operation's errors.
  if (status === 304 || status >= 400) return [];
  const response = follow(operation.responses[status]);
  if (!response) return [`status ${status} is not described`];
  const schema = response.content?.["application/json"]?.schema;
  return schema && reply !== undefined ? check(schema, reply).map((problem) => `reply: ${problem}`) : [];
}

function checkExchange(exchange) {
  const { route, method, byApp } = exchange;
  if (!route) return byApp ? ["the simulator has no such route"] : [];
  if (route === "/graphql") return checkGraphql(exchange);
  if (undescribed.test(route)) return [];
  const operation = rest().document.paths[route]?.[method.toLowerCase()];
  if (!operation) return [`GitHub has no route ${route}`];
  return [...(byApp ? checkRequest(operation, exchange) : []), ...checkReply(operation, exchange)];
}

function checkWebhook({ event, payload }) {
  const { document, check } = webhooks();
  const name = [event, payload.action].filter(Boolean).join("-").replaceAll("_", "-");
  const schema = document.webhooks[name]?.post.requestBody.content["application/json"].schema;
  return schema ? check(schema, payload) : ["GitHub has no such webhook"];
}

/**
 * Checks a simulator's traffic against GitHub's published descriptions. The checking is done when `violations` is
 * read, so that it never holds up a request: end a test with `expect(contract.violations).toEqual([])`.
 */
export function validateTraffic(github) {
  const unchecked = [];
  const found = [];
  github.observe((traffic) =>
    unchecked.push(traffic.kind === "webhook" ? JSON.parse(JSON.stringify(traffic)) : traffic),
  );
  return {
    get violations(): string[] {
      for (const traffic of unchecked.splice(0)) {
        const isWebhook = traffic.kind === "webhook";
        const subject = isWebhook
          ? `webhook ${traffic.event}.${traffic.payload.action ?? ""}`
          : `${traffic.method} ${traffic.path}`;
        found.push(
          ...(isWebhook ? checkWebhook(traffic) : checkExchange(traffic)).map((problem) => `${subject}: ${problem}`),
        );
      }
      return [...new Set(found)];
    },
    /** Reports each only once, so that one test's violation does not fail all that follow it. */
    takeViolations(): string[] {
      const { violations } = this;
      found.length = 0;
      return violations;
    },
  };
}
