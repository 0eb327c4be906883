type Headers = Record<string, string>;

/** An answer other than 200 with JSON. A string or a buffer is sent as it is. */
export class Reply {
  constructor(
    readonly status: number,
    readonly body?: unknown,
    readonly headers: Headers = {},
  ) {}
}

/** Ends a request with one of GitHub's errors. */
export class Refusal extends Error {
  readonly reply: Reply;

  constructor(status: number, message: string, details: { errors?: unknown[]; headers?: Headers } = {}) {
    super(message);
    const body = { message, errors: details.errors, documentation_url: "https://docs.github.com/rest" };
    this.reply = new Reply(status, { ...body, status: String(status) }, details.headers);
  }
}

export const created = (body: unknown) => new Reply(201, body);
export const noContent = () => new Reply(204);
export const redirect = (location: string) => new Reply(302, undefined, { location });

export function found<T>(value: T | undefined | false, message = "Not Found"): T {
  if (value === undefined || value === false) throw new Refusal(404, message);
  return value;
}

export function invalid(resource: string, error: { field?: string; code?: string; message?: string }): Refusal {
  return new Refusal(422, "Validation Failed", { errors: [{ resource, code: "custom", ...error }] });
}

export function limitLength(resource: string, field: string, text: string | null | undefined, most = 65_536): void {
  if (!text || text.length <= most || [...text].length <= most) return;
  const name = field.replace(/^./, (letter) => letter.toUpperCase());
  throw invalid(resource, { field, message: `${name} is too long (maximum is ${most} characters)` });
}

/** As JSON, with a bigint written as a bare number, as GitHub writes delivery ids. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, (_, item) => (typeof item === "bigint" ? `\0bigint:${item}` : item)).replace(
    /"id":"\\u0000bigint:(\d+)"/g,
    '"id":$1',
  );
}
