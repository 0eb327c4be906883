import { say } from "../../sim/model/index.ts";
import { project } from "./project.ts";

/** The files of a repository's own command. */
export function command(name, profile, prompt = undefined) {
  const folder = `.kody/executables/${name}`;
  return { [`${folder}/profile.json`]: JSON.stringify(profile), ...(prompt && { [`${folder}/prompt.md`]: prompt }) };
}

/** A command that asks the model and posts nothing. */
export function asking(name, profile = {}, more = "") {
  const steps = (...names) => names.map((script) => ({ script }));
  const scripts = {
    preflight: steps("loadIssueContext", "loadTaskState", "composePrompt"),
    postflight: steps("parseAgentResult", "persistArtifacts"),
  };
  const prompt = `Role: ${name}\n\n{{issue.body}}\n\nAsked: {{args.request}}\n\n{{historyBlock}}\n\n${more}`;
  return command(name, { scripts, ...profile }, prompt);
}

const headings = {
  research: "# How to research",
  plan: "# How to plan",
  classify: "# How to classify",
  reproduce: "# How to reproduce",
  review: "# How to review",
  fix: "# Feedback on pull request",
  "fix-ci": "# CI fails on",
  resolve: "# Where the merge stands",
};

/** The command that a model request belongs to. */
function roleOf({ prompt }) {
  const builtIn = Object.entries(headings).find(([, heading]) => prompt.includes(heading))?.[0];
  return prompt.match(/^Role: (\S+)/)?.[1] ?? builtIn ?? "implement";
}

/** A script for a whole flow: each command's own list of turns. */
export function byRole(scripts) {
  return (request) =>
    scripts[roleOf(request)]?.[request.turn] ?? say(`No turn ${request.turn} for ${roleOf(request)}.`);
}

/** The commands that began a conversation with the model, in order. */
export function rolesAsked(thread) {
  return thread.modelRequests.filter(({ turn }) => turn === 0).map(roleOf);
}

/** The project with its bug, and tests that pass because none looks at it. */
export const untestedBug = { "test/total.test.js": 'import "../src/total.js";\n' };

export const failingTest = project["test/total.test.js"];
