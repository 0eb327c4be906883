import parseDiff from "parse-diff";
import { useMemo, useRef, useState } from "preact/hooks";
import { counted } from "../lib/format.ts";
import { Fold } from "./fold.tsx";
import { Syntax } from "./syntax.tsx";

/** Files beyond this many lines start folded, and a file shows this many at a time. */
const LINES_AT_ONCE = 1000;
/** A minified file is one line, which would fill many screens. */
const CHARACTERS_AT_FIRST = 500;
/** From this many files, a list of them comes first. */
const LISTED_FROM = 3;

export function Diff({ patch }: { patch: string }) {
  return useMemo(() => {
    // Text that stands before the first file, as in a patch that was cut, would be dropped by the parser.
    if (!patch.startsWith("diff --git ")) return <pre>{patch}</pre>;
    let lines = 0;
    const parsed = parseDiff(patch);
    const files = parsed.map((file) => {
      lines += file.additions + file.deletions;
      return <File key={`${file.from} ${file.to}`} file={file} startsOpen={lines <= LINES_AT_ONCE} />;
    });
    const cut = patch.match(/\n\[(cut at \d+ characters)\]\n$/)?.[1];
    return (
      <div class="diff">
        {parsed.length >= LISTED_FROM && <FileList files={parsed} />}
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

const pathOf = (file: parseDiff.File) => readable(file.deleted ? file.from : file.to);

function Counts({ additions, deletions }: { additions: number; deletions: number }) {
  return (
    <>
      <span class="toned good push">+{additions}</span>
      <span class="toned bad">−{deletions}</span>
    </>
  );
}

function FileList({ files }: { files: parseDiff.File[] }) {
  const list = useRef<HTMLElement>(null);
  function jumpTo(at: number) {
    const file = list.current?.parentElement?.querySelectorAll("details")[at];
    file?.setAttribute("open", "");
    file?.querySelector("summary")?.focus();
    file?.scrollIntoView();
  }
  return (
    <nav class="file-list" aria-label="Changed files" ref={list}>
      {files.map((file, at) => (
        <button key={at} type="button" class="quiet" onClick={() => jumpTo(at)}>
          <span class="target clipped">{pathOf(file)}</span>
          <Counts {...file} />
        </button>
      ))}
    </nav>
  );
}

function File({ file, startsOpen }: { file: parseDiff.File; startsOpen: boolean }) {
  const path = pathOf(file);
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
      <Counts {...file} />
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
  if (rows.length === 0)
    return <p class="muted aside">No lines to show: it is binary, not UTF-8, empty or only moved.</p>;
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
  const [isWhole, setWhole] = useState(false);
  const text = change.content.slice(1);
  const more = isWhole ? 0 : text.length - CHARACTERS_AT_FIRST;
  if (change.content.startsWith("\\")) return <div class="hunk">{change.content}</div>;
  return (
    <div class={`line ${change.type}`}>
      <span class="number">{change.type === "normal" ? change.ln2 : change.ln}</span>
      <span class="sign">{change.content[0]}</span>
      <span class="code">
        <Syntax path={path} line={more > 0 ? text.slice(0, CHARACTERS_AT_FIRST) : text} />
        {more > 0 && (
          <button type="button" class="more" onClick={() => setWhole(true)}>
            Show {counted(more, "more character")}
          </button>
        )}
      </span>
    </div>
  );
}
