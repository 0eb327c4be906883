import { z } from "zod";

/** The JSON Schema of a file as people may write it. */
export function jsonSchemaOf(schema: z.ZodType) {
  return z.toJSONSchema(schema, { io: "input", target: "draft-7", unrepresentable: "any", override: dropSafeRange });
}

/** zod gives every integer the bounds of a safe one, which tell a reader nothing. */
function dropSafeRange({ jsonSchema }) {
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
}

/** For editors. As in Kody's own reading, `null` counts as an absent key. */
export function editorSchema(title: string, schema: z.ZodType): string {
  function allowNull(node) {
    for (const [key, property] of Object.entries(node.properties ?? {})) {
      allowNull(property);
      if (node.required?.includes(key) || !property.type) continue;
      property.type = [property.type, "null"].flat();
      property.enum?.push(null);
    }
    if (node.items) allowNull(node.items);
    return node;
  }
  return `${JSON.stringify({ title, ...allowNull(jsonSchemaOf(schema)) }, null, 2)}\n`;
}

export function table(head: string[], rows: string[][]): string {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [line(head), `|${"---|".repeat(head.length)}`, ...rows.map(line)].join("\n");
}

const typeNames = { array: "list", object: "map" };

function typeOf(node): string {
  if (node.enum) return node.enum.map((word) => `\`${word}\``).join(", ");
  if (node.anyOf) return [...new Set(node.anyOf.map(typeOf))].join(" or ");
  return [node.type ?? "any"]
    .flat()
    .map((type) => typeNames[type] ?? type)
    .join(" or ");
}

/** One entry for each key that holds a value, at any depth. */
export function keysOf(node, prefix = "") {
  return Object.entries(node.properties ?? {}).flatMap(([name, property]) => {
    const key = prefix + name;
    if (property.properties) return keysOf(property, `${key}.`);
    const isPlain = property.default !== undefined && property.default !== "" && typeof property.default !== "object";
    const entry = {
      key,
      type: typeOf(property),
      fallback: node.required?.includes(name) ? "required" : isPlain ? `\`${JSON.stringify(property.default)}\`` : "",
      meaning: property.description ?? "",
    };
    return [entry, ...keysOf(property.items ?? {}, `${key}[].`)];
  });
}

export function keyTable(keys: ReturnType<typeof keysOf>): string {
  const rows = keys.map(({ key, type, fallback, meaning }) => [`\`${key}\``, type, fallback, meaning]);
  return table(["Key", "Type", "Default", "Meaning"], rows);
}
