/** A repository's files for one profile: its profile.json, and what lies beside it. */
export function profile(name, json, files = {}) {
  const all = { "profile.json": typeof json === "string" ? json : JSON.stringify(json), ...files };
  return Object.fromEntries(Object.entries(all).map(([path, text]) => [`.kody/executables/${name}/${path}`, text]));
}

/** A profile that runs one script and no agent. */
export function scriptProfile(name, script, { step = {}, files = {}, ...json } = {}) {
  return profile(
    name,
    { scripts: { preflight: [{ shell: "go.sh", ...step }] }, ...json },
    { "go.sh": script, ...files },
  );
}

/** A prompt with the body, by which the scripted model knows the conversation. */
export const prompt = { "prompt.md": "{{issue.body}}" };
