import parseDiff from "parse-diff";
import { useMemo, useState } from "preact/hooks";
import { counted } from "../lib/format.ts";
import { Fold } from "./fold.tsx";
import { Syntax } from "./syntax.tsx";

/** Files beyond this many lines start folded, and a file shows this many at a time. */
const LINES_AT_ONCE = 1000;

export function Diff({ patch }: { patch: string }) {
  return useMemo(() => {
    // Text that stands before the first file, as in a patch that was cut, would be dropped by the parser.
    if (!patch.startsWith("diff --git ")) return <pre>{patch}</pre>;
    let lines = 0;
    const files = parseDiff(patch).map((file) => {
      lines += file.additions + file.deletions;
      return <File key={`${file.from} ${file.to}`} file={file} startsOpen={lines <= LINES_AT_ONCE} />;
    });
    const cut = patch.match(/\n\[(cut at \d+ characters)\]\n$/)?.[1];
    return (
      <div class="diff">
        {files}
        {cut && <p class="notice warn">This patch was {cut}.</p>}
      </div>
    );
  }, [patch]);
}

/** Git writes a name's letters beyond ASCII as octal bytes. Those that would be invisible, or reorder the name, stay so. */
function readable(path = ""): string {
  return path.replace(/\\\\|((?:\\[0-7]{3})+)/g, (written, octal = "") => {
    const bytes = Uint8Array.from(octal.split("\\").slice(1), (digits: string) => Number.parseInt(digits, 8));
    const text = new TextDecoder().decode(bytes);
    return /^[^\p{C}\p{Z}\ufffd]+$/u.test(text) ? text : written;
  });
}

function File({ file, startsOpen }: { file: parseDiff.File; startsOpen: boolean }) {
  const path = readable(file.deleted ? file.from : file.to);
  const isRenamed = !file.new && !file.deleted && file.from !== file.to;
  const notes = [
    file.new && "new",
    file.deleted && "deleted",
    isRenamed && `was ${readable(file.from)}`,
    file.newMode && file.newMode !== (file.oldMode ?? "100644") && `mode ${file.newMode}`,
  ];
  const summary = (
    <>
      <span class="path">{path}</span>
      <span class="muted">{notes.filter(Boolean).join(", ")}</span>
      <span class="toned good push">+{file.additions}</span>
      <span class="toned bad">−{file.deletions}</span>
    </>
  );
  return (
    <Fold class="file" summary={summary} startsOpen={startsOpen}>
      {() => <Lines file={file} path={path} />}
    </Fold>
  );
}

function Lines({ file, path }: { file: parseDiff.File; path: string }) {
  const [shown, setShown] = useState(LINES_AT_ONCE);
  const rows = file.chunks.flatMap((chunk) => [chunk.content, ...chunk.changes]);
  if (rows.length === 0) return <p class="muted aside">No lines to show: it is binary, empty or only moved.</p>;
  return (
    <>
      <div class="lines">
        {rows.slice(0, shown).map((row, at) =>
          typeof row === "string" ? (
            <div key={at} class="hunk">
              {row}
            </div>
          ) : (
            <Line key={at} change={row} path={path} />
          ),
        )}
      </div>
      {rows.length > shown && (
        <button type="button" class="quiet" onClick={() => setShown(shown + LINES_AT_ONCE)}>
          Show more ({counted(rows.length - shown, "line")} left)
        </button>
      )}
    </>
  );
}

function Line({ change, path }: { change: parseDiff.Change; path: string }) {
  if (change.content.startsWith("\\")) return <div class="hunk">{change.content}</div>;
  return (
    <div class={`line ${change.type}`}>
      <span class="number">{change.type === "normal" ? change.ln2 : change.ln}</span>
      <span class="sign">{change.content[0]}</span>
      <span class="code">
        <Syntax path={path} line={change.content.slice(1)} />
      </span>
    </div>
  );
}
