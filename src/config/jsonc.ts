import * as jsonc from "jsonc-parser";
import { type FailureCode, KodyError } from "../errors.ts";

const maxLength = 1_000_000;
const maxDepth = 64;

const syntaxProblems: Record<string, string> = {
  InvalidSymbol: 'this is not JSON; keys and text need straight double quotes (")',
  InvalidNumberFormat: "this is not a number; put text in double quotes",
  PropertyNameExpected: "a key in double quotes is missing",
  ValueExpected: "a value is missing",
  ColonExpected: "a colon is missing after the key",
  CommaExpected: "a comma is missing before this",
  CloseBraceExpected: "a closing } is missing",
  CloseBracketExpected: "a closing ] is missing",
  EndOfFileExpected: "there is more text after the closing }",
  UnexpectedEndOfComment: "this comment is never closed with */",
  UnexpectedEndOfString: "this text has no closing quote on its line",
  UnexpectedEndOfNumber: "this number is incomplete",
  InvalidUnicode: "\\u needs four hex digits after it",
  InvalidEscapeCharacter: "a backslash in text must be doubled",
  InvalidCharacter: "this text holds a control character; write a tab as \\t",
};

/** The file that is being read, and the kind of failure that its faults are. */
export interface Source {
  file: string;
  code: FailureCode;
  /** What to do about a fault, if the file is not a repository's. */
  hint?: string;
}

/** Each of its problems names a key or a line, and the fix. */
export class InvalidFile extends KodyError {
  constructor(
    { file, code, hint }: Source,
    readonly problems: string[],
  ) {
    const shown = problems.slice(0, 20);
    if (problems.length > shown.length) shown.push(`and ${problems.length - shown.length} more`);
    super(code, `${file} cannot be used:\n${shown.map((problem) => `- ${problem}`).join("\n")}`, {
      hint: hint ?? "Correct the file on the default branch. `kody check` tests a checkout before you push.",
    });
  }
}

/** JSON as editors save it: a BOM, comments and trailing commas are fine, and an empty file is `{}`. */
export function parseJsonc(text: string, source: Source): unknown {
  const refuse = (problem: string) => new InvalidFile(source, [problem]);
  if (text.length > maxLength) throw refuse(`it is over ${maxLength} characters long; remove what Kody does not read`);
  if (text.includes("\0")) throw refuse("it holds NUL bytes, as UTF-16 does; save it as UTF-8");

  const json = text.replace(/^\uFEFF/, "");
  const options = { allowTrailingComma: true, allowEmptyContent: true };
  const at = (line: number, column: number) => `line ${line + 1}, column ${column + 1}`;
  let depth = 0;
  const enter = (_offset: number, _length: number, line: number, column: number) => {
    if (++depth > maxDepth) throw refuse(`${at(line, column)}: values nest more than ${maxDepth} levels deep`);
  };
  const leave = () => void depth--;
  jsonc.visit(
    json,
    {
      onObjectBegin: enter,
      onArrayBegin: enter,
      onObjectEnd: leave,
      onArrayEnd: leave,
      onError(error, _offset, _length, line, column) {
        const name = jsonc.printParseErrorCode(error);
        throw refuse(`${at(line, column)}: ${syntaxProblems[name] ?? name}`);
      },
    },
    options,
  );
  // Objects from the tree have no prototype, so a key such as `__proto__` is a key like any other.
  const tree = jsonc.parseTree(json, [], options);
  return tree ? jsonc.getNodeValue(tree) : {};
}
