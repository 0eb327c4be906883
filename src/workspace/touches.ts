import { posix } from "node:path";
import { type Sandbox, WORKSPACE_PATH } from "../sandbox/types.ts";

/** Knows whether a workspace's files can have changed, so that a checkpoint after mere reading costs nothing. */
export class Touches {
  private marked = false;
  /** The paths given to the `write` tool. */
  readonly written = new Set<string>();

  mark(): void {
    this.marked = true;
  }

  /** Whether a file can have changed since the last call. */
  take(): boolean {
    const { marked } = this;
    this.marked = false;
    return marked;
  }

  /** The same sandbox, with every call that can change a file noted. */
  watch(sandbox: Sandbox): Sandbox {
    const wrote = (path: string) => {
      const relative = posix.relative(WORKSPACE_PATH, posix.resolve(WORKSPACE_PATH, path));
      if (!/^(\.\.|\.git)\/|\0/.test(relative)) this.written.add(relative);
      this.mark();
    };
    const started = <T>(call: Promise<T>) => {
      this.mark();
      return call.finally(() => this.mark());
    };
    return {
      read: (input) => sandbox.read(input),
      grep: (input) => sandbox.grep(input),
      glob: (input) => sandbox.glob(input),
      write: (input) => sandbox.write(input).finally(() => wrote(input.path)),
      edit: (input) => sandbox.edit(input).finally(() => this.mark()),
      exec: (command, options) => started(sandbox.exec(command, options)),
      capture: (command, options) => started(sandbox.capture(command, options)),
      connect: (argv, env) => started(sandbox.connect(argv, env)),
      close: () => sandbox.close(),
    };
  }
}
