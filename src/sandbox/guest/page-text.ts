// Runs alone in an empty sandbox: HTML on standard input, its text on standard output.
import { text } from "node:stream/consumers";
import { convert, type FormatCallback, type HtmlToTextOptions } from "html-to-text";

const SKIPPED = [
  "head",
  "script",
  "style",
  "noscript",
  "template",
  "svg",
  "nav",
  "button",
  "[hidden]",
  "[aria-hidden=true]",
];

const heading: FormatCallback = (element, walk, builder) => {
  builder.openBlock({ leadingLineBreaks: 2 });
  builder.addLiteral(`${"#".repeat(Number(element.name?.[1]))} `);
  walk(element.children, builder);
  builder.closeBlock({ trailingLineBreaks: 2 });
};

/** A page's text, with its headings, lists, tables, code and links. Of a page that marks its main part, only that. */
function htmlToText(html: string, url: URL): string {
  const absolute = (path: string) =>
    URL.canParse(path, url.href) && !path.startsWith("#") ? new URL(path, url).href : path;
  const options: HtmlToTextOptions = {
    wordwrap: false,
    baseElements: { selectors: ["main", "[role=main]"], orderBy: "occurrence", returnDomByDefault: true },
    formatters: { heading },
    selectors: [
      ...SKIPPED.map((selector) => ({ selector, format: "skip" })),
      ...[1, 2, 3, 4, 5, 6].map((level) => ({ selector: `h${level}`, format: "heading" })),
      { selector: "a", options: { pathRewrite: absolute, hideLinkHrefIfSameAsText: true } },
      { selector: "img", options: { pathRewrite: absolute } },
      { selector: "img[src^=data]", format: "skip" },
      ...["tr", "dt", "dd"].map((selector) => ({
        selector,
        format: "block",
        options: { leadingLineBreaks: 1, trailingLineBreaks: 1 },
      })),
      ...["td", "th"].map((selector) => ({ selector, format: "inlineSurround", options: { suffix: " | " } })),
    ],
  };
  return convert(html, options).replace(/\n{3,}/g, "\n\n");
}

void text(process.stdin).then((html) => process.stdout.write(htmlToText(html, new URL(process.env.PAGE_URL ?? ""))));
