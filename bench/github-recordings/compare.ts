import { createAppAuth } from "@octokit/auth-app";
import { type SimulatedGitHub, startGitHub } from "../../sim/github/index.ts";
import { person } from "../../sim/github/person.ts";
import { printTable } from "../measure.ts";
import { type Recording, short } from "./read.ts";

type Exchange = Pick<Recording, "route" | "status" | "body">;

/** One answer from each route that Kody uses and the recordings can have. Gives the repository that it fills. */
async function tour(github: SimulatedGitHub) {
  const repo = await person(github, "ana").createRepo({ name: "shop", org: "acme", files: { "a.txt": "a\n" } });
  const { token: jwt } = await createAppAuth({ appId: github.env.APP_ID, privateKey: github.env.PRIVATE_KEY })({
    type: "app",
  });
  const app = person(github, jwt);
  for (const path of ["/app", "/app/installations", "/repos/acme/shop/installation"]) await app.request("GET", path);
  await app.request("POST", `/app/installations/${github.installation("acme").id}/access_tokens`, {
    repositories: ["shop"],
  });
  await repo.person.request("GET", "/users/ana");

  const sha = await repo.push("topic", { "a.txt": "b\n" });
  await repo.openPull({ head: "topic", body: "Text" });
  await repo.openIssue({ title: "Title", body: "Text" });
  await repo.label(2, "bug", "old");
  const { id: comment } = await repo.comment(2, "Text");
  await repo.review(1, { body: "Text", comments: [{ path: "a.txt", line: 1, body: "Text" }] });
  const [inline] = await repo.inlineComments(1);
  const { id: job } = await repo.setCheck(sha);
  await repo.setStatus(sha, "success");
  await repo.protect("main", { checks: ["test"] });
  const tag = await repo.request("POST", "/git/tags", { tag: "v1", message: "Text", object: sha, type: "commit" });
  const writes = [
    ["POST", "/releases", { tag_name: "v1", name: "v1", body: "Text" }],
    ["POST", `/pulls/1/comments/${inline.id}/replies`, { body: "Text" }],
    ["POST", `/issues/comments/${comment}/reactions`, { content: "eyes" }],
    ["POST", "/issues/2/reactions", { content: "eyes" }],
    ["POST", `/pulls/comments/${inline.id}/reactions`, { content: "eyes" }],
    ["PATCH", `/issues/comments/${comment}`, { body: "Edited" }],
    ["PATCH", "/issues/2", { body: "Edited" }],
    ["PATCH", "/pulls/1", { body: "Edited" }],
    ["PATCH", "/labels/bug", { color: "ff0000" }],
    ["DELETE", "/issues/2/labels/old"],
  ];
  for (const write of writes) await repo.request(...write);
  const [run] = (await repo.request("GET", "/actions/runs")).workflow_runs;
  const reads = `/branches/main /collaborators /collaborators/ana/permission /contents/a.txt /git/ref/heads/main
    /git/tags/${tag.sha} /commits/${sha} /commits/${sha}/check-runs /commits/${sha}/check-suites /commits/${sha}/status
    /commits/${sha}/pulls /actions/runs/${run.id} /actions/jobs/${job} /issues /issues/2 /issues/2/comments /labels /pulls
    /pulls/1 /pulls/1/files /pulls/1/reviews /pulls/1/comments /releases /releases/tags/v1`;
  for (const path of ["", ...reads.split(/\s+/)]) await repo.request("GET", path);
  await repo.merge(1);
  return repo;
}

/** The type of each field, by its path. Two levels hold all that Kody reads. */
function fieldsOf(value: unknown, path = "", depth = 0): [string, string][] {
  if (Array.isArray(value) && depth < 2)
    return [...(path ? [[path, "list"]] : []), ...value.flatMap((item) => fieldsOf(item, path && `${path}[]`, depth))];
  const type = value === null ? "null" : Array.isArray(value) ? "list" : typeof value;
  const children = depth < 2 && type === "object" ? Object.entries(value) : [];
  const below = children.flatMap(([key, item]) => fieldsOf(item, path ? `${path}.${key}` : key, depth + 1));
  return path ? [[path, type], ...below] : below;
}

function typesOf(exchanges: Exchange[]): Map<string, Set<string>> {
  const types = new Map<string, Set<string>>();
  for (const [path, type] of exchanges.flatMap(({ body }) => fieldsOf(body)))
    types.set(path, (types.get(path) ?? new Set()).add(type));
  return types;
}

function compare(real: Exchange[], simulated: Exchange[]) {
  const [ofReal, ofSimulated] = [typesOf(real), typesOf(simulated)];
  const hasParent = (types, path) => !path.includes(".") || types.get(path.split(".")[0])?.has("object");
  const filled = real.map(({ body }) => new Map(fieldsOf(body))).filter((fields) => fields.size > 0);
  const clashes = [...ofSimulated].filter(([path, types]) => {
    const known = [...(ofReal.get(path) ?? [])].filter((type) => type !== "null");
    return known.length > 0 && [...types].some((type) => type !== "null" && !known.includes(type));
  });
  const statuses = new Set(real.map(({ status }) => status));
  return {
    shared: [...ofSimulated.keys()].filter((path) => ofReal.has(path)).length,
    wrong: [
      ...clashes.map(([path]) => `the type of ${path}`),
      ...new Set(simulated.flatMap(({ status }) => (statuses.has(status) ? [] : `status ${status}`))),
    ],
    // Kody could come to rely on one of these, and only GitHub would show it.
    unrecorded: [...ofSimulated.keys()].filter(
      (path) => filled.length > 0 && !ofReal.has(path) && hasParent(ofReal, path),
    ),
    leftOut: [...ofReal.keys()].filter(
      (path) => !ofSimulated.has(path) && hasParent(ofSimulated, path) && filled.every((fields) => fields.has(path)),
    ),
  };
}

/** Prints how the simulator's answers differ from the recorded ones. Gives the number of wrong types and statuses. */
export async function compareWithSimulator(recordings: Recording[]): Promise<number> {
  const github = await startGitHub({ rateLimits: false });
  try {
    const simulated: Exchange[] = [];
    const stopObserving = github.observe(({ kind, method, route, status, reply }) => {
      if (kind === "request" && status < 300) simulated.push({ route: `${method} ${route}`, status, body: reply });
    });
    const repo = await tour(github);
    stopObserving();

    const results = [...new Set(simulated.map(({ route }) => route))].sort().flatMap((route) => {
      const fits = (exchange: Exchange) => exchange.route === route && exchange.status < 300;
      const real = recordings.filter(fits);
      return real.length > 0 ? { route, answers: real.length, ...compare(real, simulated.filter(fits)) } : [];
    });
    printTable([
      ["Route", "Answers", "Fields in both", "Wrong", "Only in the simulator", "Always on GitHub, left out"],
      ...results.map((it) => [
        short(it.route),
        it.answers,
        it.shared,
        it.wrong.join(", "),
        it.unrecorded.join(", "),
        it.leftOut.join(", "),
      ]),
    ]);

    // What such a request names is not in the simulator's repository either.
    const refusals = recordings.filter(
      ({ route, status }) => status === 404 && /^(GET|DELETE) .*\{repo\}\/.*\{/.test(route),
    );
    const unlike: string[] = [];
    for (const { route, path } of refusals) {
      const [method, below] = [route.split(" ")[0], path.replace(/^\/repos\/[^/]+\/[^/]+/, "")];
      const answer = await repo.request(method, below).then(
        () => "success",
        (error) => error.status,
      );
      if (answer !== 404) unlike.push(`${method} ${below}: GitHub 404, the simulator ${answer}`);
    }
    const wrong = results.flatMap((result) => result.wrong).length;
    const shared = results.reduce((sum, result) => sum + result.shared, 0);
    console.log(`On ${results.length} routes, ${shared} fields are in both, and ${wrong} types or statuses differ.`);
    console.log(
      [
        `Of ${refusals.length} requests for what is not there, ${unlike.length} are answered differently.`,
        ...unlike,
      ].join("\n"),
    );
    return wrong + unlike.length;
  } finally {
    await github.close();
  }
}
