import type { RunRecord } from "../../src/store/run-record.ts";
import { Empty } from "../parts/notes.tsx";
import { Inline } from "../parts/prose.tsx";

/** What `kody check` prints, for the commit that this run read. */
export function Environment({ run }: { run: RunRecord }) {
  const { environment, config = [] } = run.progress;
  const rows = [...(environment ?? []), ...config];
  return (
    <>
      {!environment?.length && (
        <Empty title={environment ? "Nothing was found to install or check" : "The environment was not read"}>
          Kody reads it from kody.config.json, the workflows and the manifests when a run needs the code.
        </Empty>
      )}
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
                    {title === "Not checked" || title === "Left out" ? (
                      <Inline text={value} />
                    ) : (
                      value && <code>{value}</code>
                    )}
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
