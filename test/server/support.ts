/** A repository command made of these steps and no agent. */
export const command = (name, ...preflight) => ({
  [`.kody/executables/${name}/profile.json`]: JSON.stringify({ scripts: { preflight, postflight: [] } }),
});

/** `@kody gate` waits for one approval. */
export const gate = command("gate", { script: "approval", with: { message: "Ship it?" } });

/** Starts a command that parks, and gives its run's id. */
export async function parked(thread, text = "@kody gate") {
  await thread.comment(text);
  return (await thread.shows("Waiting for")).runId;
}

export const json = (body) => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify(body),
});

/** The events of a stream, each as `{name, data, id}`. */
export async function* eventsOf(response) {
  let pending = "";
  for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
    const frames = (pending + text).split("\n\n");
    pending = frames.pop();
    for (const frame of frames) {
      const { event, data, id } = Object.fromEntries(frame.split("\n").map((line) => line.split(/: (.*)/s, 2)));
      if (event) yield { name: event, data: JSON.parse(data), id };
    }
  }
}
