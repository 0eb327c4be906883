/** A reply by e-mail can carry the earlier comment below it with no `>`, and so an earlier command. */

const fromWords =
  "from|von|de|da|van|från|fra|od|feladó|lähettäjä|kimden|от|від|από|מאת|من|dari|từ|จาก|发件人|寄件者|寄件人|差出人|送信者|보낸 ?사람";
const wroteWords =
  "wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|skrev|kirjoitti|napisał|pisze|napsal|írta|yazdı|a scris|menulis|đã viết|написал|пишет|έγραψε|写道|寫道|작성|書きました|のメール";

/** `Subject: …` in any language, perhaps in bold. */
const header = /^[*_]{0,2}\p{L}[\p{L}\p{M} .-]{0,24}[*_]{0,2} ?[:：]/u;
const fromHeader = new RegExp(`^[*_]{0,2}(${fromWords})[*_]{0,2} ?[:：]`, "iu");
/** GitHub shows an address as `***@***.***`. */
const address = /[\w*]@[\w*-]+\.[\w*]/;
/** `-----Original Message-----` in any language. */
const banner = /^[-–—_=]{3,} ?\p{L}[\p{L}\p{M} '’]{2,40} ?[-–—_=]{3,}$/u;
const wrote = new RegExp(`(${wroteWords})`, "iu");
const dateOrTime = /\b(19|20)\d\d|\d[:./]\d\d/;
const LONGEST_LINE = 300;

/** Where quoted mail begins, or the text's length if it has none. `spoken` is the text with its code and quotes blanked. */
export function startOfQuotedMail(text: string, spoken: string): number {
  const lines = [...text.matchAll(/^.*\S.*$/gm)].map(({ 0: line, index }) => ({
    index,
    line: line.trim().slice(0, LONGEST_LINE),
    isSpoken: spoken.slice(index, index + line.length).trim() !== "",
  }));
  const found = lines.find(({ line, isSpoken }, at) => {
    const [before = "", ...after] = [at - 1, at + 1, at + 2].map((near) => lines[near]?.line ?? "");
    // Below a quote that is marked as one, the writer may go on.
    if (!isSpoken || after[0]?.startsWith(">")) return false;
    const headers = after.filter((next) => header.test(next)).length;
    if (fromHeader.test(line) ? headers > 0 : header.test(line) && headers === 2 && address.test(line)) return true;
    // Clients wrap the line that says who wrote, and when.
    const attribution = `${before} ${line}`;
    const isAttribution =
      /[:：]$/.test(line) && dateOrTime.test(attribution) && (wrote.test(line) || address.test(attribution));
    return isAttribution || banner.test(line);
  });
  return found?.index ?? text.length;
}
