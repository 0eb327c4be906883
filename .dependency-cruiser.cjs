// Imports point down this list. Folders in one row may import each other, without cycles.
const layers = [
  ["cli"],
  ["server"],
  ["handlers"],
  ["queue"],
  ["dispatch"],
  ["steps"],
  ["work"],
  ["runner"],
  ["thread"],
  ["services"],
  ["agent"],
  ["profile"],
  ["command", "workspace", "models"],
  ["environment"],
  ["sandbox", "git", "github", "store"],
  ["config"],
];

const folders = (rows) => `^src/(${rows.flat().join("|")})/`;

module.exports = {
  forbidden: [
    ...layers.slice(1).map((row, above) => ({
      name: "imports-point-down",
      severity: "error",
      from: { path: folders([row]) },
      to: { path: folders(layers.slice(0, above + 1)) },
    })),
    {
      name: "shared-files-stand-alone",
      severity: "error",
      from: { path: "^src/[^/]+$" },
      to: { path: folders(layers) },
    },
    {
      name: "only-the-cli-loads-the-simulator",
      severity: "error",
      from: { path: "^src/", pathNot: "^src/cli/" },
      to: { path: "^sim/" },
    },
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true } },
    {
      name: "no-folder-cycles",
      severity: "error",
      scope: "folder",
      from: { path: "^src/[^/]+$" },
      to: { circular: true },
    },
  ],
  options: { parser: "swc", includeOnly: "^(src|sim)/" },
};
