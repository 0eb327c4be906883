import type { RunRecord } from "../../src/store/run-record.ts";
import { Empty } from "../parts/notes.tsx";
import { Inline } from "../parts/prose.tsx";

/** What `kody check` prints, for the commit that this run read. */
export function Environment({ run }: { run: RunRecord }) {
  const rows = run.progress.environment;
  if (!rows?.length) {
    return (
      <Empty title={rows ? "Nothing was found to install or check" : "The environment was not read"}>
        Kody reads it from kody.config.json, the workflows and the manifests when a run needs the code.
      </Empty>
    );
  }
  return (
    <>
      {[...new Set(rows.map(({ section }) => section))].map((title) => (
        <section key={title} class="environment">
          <h2>{title}</h2>
          <ul>
            {rows
              .filter(({ section }) => section === title)
              .map(({ name, value, source }) => (
                <li key={`${name} ${value} ${source}`}>
                  <span>
                    {name && <strong>{name} </strong>}
                    {title === "Not checked" ? <Inline text={value} /> : value && <code>{value}</code>}
                  </span>
                  <span class="muted">{source}</span>
                </li>
              ))}
          </ul>
        </section>
      ))}
    </>
  );
}
