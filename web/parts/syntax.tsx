import hljs from "highlight.js/lib/core";
import bash from "highlight.js/lib/languages/bash";
import c from "highlight.js/lib/languages/c";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import typescript from "highlight.js/lib/languages/typescript";
import yaml from "highlight.js/lib/languages/yaml";

/** Minified and generated lines are slow to colour, and gain nothing by it. */
const LONGEST_COLOURED = 400;

for (const [name, language] of Object.entries({ bash, c, go, ini, java, json, python, ruby, rust, typescript, yaml }))
  hljs.registerLanguage(name, language);
hljs.registerAliases(["js", "jsx", "mjs", "cjs"], { languageName: "typescript" });
hljs.registerAliases(["cc", "cpp", "hpp"], { languageName: "c" });

/** One line of a file, coloured by the file's extension. */
export function Syntax({ path, line }: { path: string; line: string }) {
  const language = path.slice(path.lastIndexOf(".") + 1);
  if (line.length > LONGEST_COLOURED || !hljs.getLanguage(language)) return <>{line}</>;
  const { value } = hljs.highlight(line, { language, ignoreIllegals: true });
  // The highlighter escapes all of its input.
  return <span dangerouslySetInnerHTML={{ __html: value }} />;
}
