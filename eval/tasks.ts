/** A small repository with one module, an issue about it, and a test that the model never sees. */
export interface Task {
  name: string;
  title: string;
  body: string;
  /** The text of `src/<name>.js`. */
  source: string;
  /** Assertions on the module, `m`, that the repository's own test makes. They hold before and after the fix. */
  shown: string;
  /** Assertions that decide whether the issue is resolved. */
  hidden: string;
  /** A reference fix, as the text to find in the source and what replaces it. */
  fix: [string, string];
}

export const modulePath = ({ name }: Task) => `src/${name}.js`;

export function filesOf(task: Task): Record<string, string> {
  const manifest = { name: task.name, private: true, type: "module", scripts: { test: "node --test" } };
  return {
    "package.json": `${JSON.stringify(manifest, null, 2)}\n`,
    [modulePath(task)]: `${task.source}\n`,
    [`test/${task.name}.test.js`]: `import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "../${modulePath(task)}";

test("${task.name}", async () => {
  ${task.shown}
});
`,
  };
}

export const tasks: Task[] = [
  {
    name: "greet",
    title: "Typo in the greeting",
    body: "`greet` in src/greet.js says `Helo`. It should say `Hello`.",
    source: `export function greet(name) {
  return "Helo, " + name + "!";
}`,
    shown: `assert.match(m.greet("Ana"), /Ana!$/);`,
    hidden: `assert.equal(m.greet("Bo"), "Hello, Bo!");`,
    fix: ["Helo", "Hello"],
  },
  {
    name: "sum",
    title: "The sum of an empty list throws",
    body: "`sum([])` in src/sum.js throws a TypeError. It should return 0.",
    source: `export function sum(numbers) {
  return numbers.reduce((total, number) => total + number);
}`,
    shown: "assert.equal(m.sum([1, 2]), 3);",
    hidden: "assert.equal(m.sum([]), 0); assert.equal(m.sum([4, -1, 2]), 5);",
    fix: ["total + number)", "total + number, 0)"],
  },
  {
    name: "range",
    title: "range leaves out its last number",
    body: "`range(1, 3)` in src/range.js gives `[1, 2]`. It should include its end: `[1, 2, 3]`.",
    source: `export function range(from, to) {
  const numbers = [];
  for (let n = from; n < to; n++) numbers.push(n);
  return numbers;
}`,
    shown: "assert.deepEqual(m.range(3, 1), []);",
    hidden: "assert.deepEqual(m.range(-1, 2), [-1, 0, 1, 2]); assert.deepEqual(m.range(5, 5), [5]);",
    fix: ["n < to", "n <= to"],
  },
  {
    name: "clamp",
    title: "Add clamp",
    body: "Export `clamp(value, low, high)` from src/clamp.js. It gives the value, held between the two bounds. Keep `isBetween`.",
    source: `export function isBetween(value, low, high) {
  return value >= low && value <= high;
}`,
    shown: "assert.ok(m.isBetween(2, 1, 3));",
    hidden: "assert.deepEqual([-5, 2, 9].map((value) => m.clamp(value, 0, 3)), [0, 2, 3]);",
    fix: ["export", "export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);\n\nexport"],
  },
  {
    name: "median",
    title: "The median is wrong for numbers of two digits",
    body: "`median([10, 9, 2])` gives 2 and should give 9. It also reorders the caller's list, which it must not.",
    source: `export function median(numbers) {
  const sorted = numbers.sort();
  const middle = Math.floor(sorted.length / 2);
  return sorted.length % 2 ? sorted[middle] : (sorted[middle - 1] + sorted[middle]) / 2;
}`,
    shown: "assert.equal(m.median([1, 3]), 2);",
    hidden: "assert.equal(m.median(Object.freeze([100, 3, 20, 4])), 12);",
    fix: ["numbers.sort()", "[...numbers].sort((a, b) => a - b)"],
  },
  {
    name: "slug",
    title: "Slugs keep spaces",
    body: '`slug("One Two  Three")` gives `one-two  three`. Each run of spaces should become one dash, with none at the ends.',
    source: `export function slug(title) {
  return title.toLowerCase().replace(" ", "-");
}`,
    shown: `assert.equal(m.slug("A B"), "a-b");`,
    hidden: `assert.equal(m.slug("  Red   Green Blue "), "red-green-blue");`,
    fix: ['replace(" ", "-")', 'trim().replace(/ +/g, "-")'],
  },
  {
    name: "leap",
    title: "1900 counts as a leap year",
    body: "`isLeapYear` should follow the Gregorian calendar, and is wrong for some centuries.",
    source: `export function isLeapYear(year) {
  return year % 4 === 0;
}`,
    shown: "assert.ok(m.isLeapYear(2024));",
    hidden: "assert.deepEqual([1900, 2000, 2023, 2100, 2400].filter(m.isLeapYear), [2000, 2400]);",
    fix: ["=== 0", "=== 0 && (year % 100 !== 0 || year % 400 === 0)"],
  },
  {
    name: "options",
    title: "Retries cannot be turned off",
    body: "With `{ retries: 0 }` the client still retries three times. A default should apply only to an option that is not given.",
    source: `export function withDefaults(options = {}) {
  return { retries: options.retries || 3, verbose: options.verbose || true };
}`,
    shown: "assert.equal(m.withDefaults().retries, 3);",
    hidden: "assert.deepEqual(m.withDefaults({ retries: 0, verbose: false }), { retries: 0, verbose: false });",
    fix: ["|| 3, verbose: options.verbose ||", "?? 3, verbose: options.verbose ??"],
  },
  {
    name: "retry",
    title: "retry gives up at the first rejection",
    body: "`retry` tries again when the function throws, but not when it returns a promise that rejects.",
    source: `export async function retry(work, attempts) {
  for (let attempt = 1; ; attempt++) {
    try {
      return work();
    } catch (error) {
      if (attempt === attempts) throw error;
    }
  }
}`,
    shown: "assert.equal(await m.retry(() => 7, 2), 7);",
    hidden: `let calls = 0;
      await assert.rejects(m.retry(() => Promise.reject(new Error("no " + ++calls)), 3), /no 3/);`,
    fix: ["return work()", "return await work()"],
  },
  {
    name: "shares",
    title: "Splitting a bill loses cents",
    body: "`split(100, 3)` adds up to 99. The shares must add up to the total, and the first people each pay one of the cents left over.",
    source: `export function split(cents, people) {
  return Array.from({ length: people }, () => Math.floor(cents / people));
}`,
    shown: "assert.deepEqual(m.split(10, 2), [5, 5]);",
    hidden: "assert.deepEqual(m.split(11, 4), [3, 3, 3, 2]); assert.deepEqual(m.split(1, 2), [1, 0]);",
    fix: ["() => Math.floor(cents / people)", "(_, at) => Math.floor(cents / people) + (at < cents % people ? 1 : 0)"],
  },
  {
    name: "cache",
    title: "The cache drops entries that were just read",
    body: "When it is full, the cache should drop the entry that was least recently read or written. It drops the oldest.",
    source: `export class Cache {
  #entries = new Map();
  constructor(size) {
    this.size = size;
  }
  get(key) {
    return this.#entries.get(key);
  }
  set(key, value) {
    this.#entries.delete(key);
    this.#entries.set(key, value);
    if (this.#entries.size > this.size) this.#entries.delete(this.#entries.keys().next().value);
  }
}`,
    shown: `assert.equal(new m.Cache(1).get("a"), undefined);`,
    hidden: `const cache = new m.Cache(2);
      cache.set("a", 0); cache.set("b", 2); cache.get("a"); cache.get("missing"); cache.set("c", 3);
      assert.deepEqual(["a", "b", "c"].map((key) => cache.get(key)), [0, undefined, 3]);`,
    fix: ["get(key) {", "get(key) {\n    if (this.#entries.has(key)) this.set(key, this.#entries.get(key));"],
  },
  {
    name: "csv",
    title: "Commas in values break the CSV",
    body: "`toRow` should quote a value as RFC 4180 says when it needs it, and leave other values as they are.",
    source: `export function toRow(values) {
  return values.map(String).join(",");
}`,
    shown: `assert.equal(m.toRow(["a", 1]), "a,1");`,
    hidden: String.raw`assert.equal(m.toRow(["a,b", 'say "hi"', "x\ny", 2]), '"a,b","say ""hi""","x\ny",2');`,
    fix: [
      ".join",
      String.raw`.map((text) => (/[",\r\n]/.test(text) ? '"' + text.replaceAll('"', '""') + '"' : text)).join`,
    ],
  },
];
