import type { Repository } from "../../sim/github/person.ts";
import { hasStateBlock, readStateBlock } from "../../src/thread/state-block.ts";

const byKody = (comment) => comment.user.login === "kody[bot]";

/** An issue or pull request, as a maintainer follows it. */
export class Thread {
  #repliesSeen = 0;
  #lastEnd = "";

  constructor(
    readonly world,
    readonly repo: Repository,
    readonly number: number,
    /** Text of the issue that picks out its conversations with the model. */
    readonly tag = "",
  ) {}

  /** Another issue or pull request of the same repository. */
  at(number) {
    return new Thread(this.world, this.repo, number, this.tag);
  }

  comment(text, by = undefined) {
    return (by ? this.repo.as(by) : this.repo).comment(this.number, text);
  }

  script(turns) {
    this.world.model.script(this.tag, turns);
  }

  get modelRequests() {
    return this.world.model.requestsFor(this.tag);
  }

  until(probe) {
    return this.world.github.until(probe);
  }

  async stateComments() {
    return (await this.repo.comments(this.number)).filter((comment) => byKody(comment) && hasStateBlock(comment.body));
  }

  /** The state comment, if there is one: `text` is what people read, and `core` and the rest are its machine state. */
  async state() {
    const [comment] = await this.stateComments();
    const block = comment && readStateBlock(comment.body);
    if (block?.kind !== "state") return undefined;
    const text = comment.body.slice(0, comment.body.lastIndexOf("<details>"));
    return { ...block.state, comment, text, runId: text.match(/\br[0-9a-f]{15}\b/)?.[0] };
  }

  /** Kody's comments besides the state comment. */
  async replies() {
    const comments = await this.repo.comments(this.number);
    return comments.filter((comment) => byKody(comment) && !hasStateBlock(comment.body)).map(({ body }) => body);
  }

  /** Waits for a comment of Kody's that this thread has not yet returned. */
  async nextReply() {
    const reply = await this.until(async () => (await this.replies())[this.#repliesSeen]);
    this.#repliesSeen++;
    return reply;
  }

  /** Waits until nothing is running or queued, and the last result is not the one that this returned before. */
  async ended() {
    const state = await this.until(async () => {
      const now = await this.state();
      const isOver = now && !["running", "pending"].includes(now.core.status) && !now.text.includes("**Next:**");
      return isOver && JSON.stringify(now.core.lastOutcome) !== this.#lastEnd && now;
    });
    this.#lastEnd = JSON.stringify(state.core.lastOutcome);
    return state;
  }

  /** Comments, and waits for the end of what that starts. */
  async run(text = "@kody implement") {
    await this.comment(text);
    return this.ended();
  }

  /** Waits until the state comment says this. */
  shows(text) {
    return this.until(async () => {
      const now = await this.state();
      return now?.text.includes(text) && now;
    });
  }

  reaction(comment) {
    return this.until(async () => (await this.repo.reactions(comment))[0]);
  }

  /** The webhook that told Kody of a comment, once it has been answered. */
  async deliveryOf({ id }) {
    await this.world.github.delivered();
    return this.world.github.deliveries.find(({ body }) => JSON.parse(body).comment?.id === id);
  }

  /** Resolves once all that was said here so far has been dispatched: a thread's comments are taken in order. */
  async settled() {
    await this.world.github.delivered();
    await this.reaction(await this.comment("@kody thanks"));
  }

  /** The repository's one pull request. */
  async pull() {
    const pulls = await this.repo.pulls();
    if (pulls.length !== 1) throw new Error(`There are ${pulls.length} pull requests.`);
    return pulls[0];
  }
}
