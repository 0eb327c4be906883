import { failure } from "../../../errors.ts";
import { sections } from "../markdown.ts";

const GH_NEEDS_GRANT =
  '`gh` has a token only in shell steps with `"trusted": true`, and only if Kody\'s operator sets `githubToken` for this repository. The agent reads GitHub with its `github` tool.';

export const scriptWords = {
  ghNeedsGrant: GH_NEEDS_GRANT,
  runsAgain: "`@kody retry` runs it again.",
  hadNoSecrets: 'It ran without secrets. If it needs them, add `"trusted": true` to its step in profile.json.',
  optionalToolMissing: (tool: string) => `The optional tool \`${tool}\` is missing or does not work.`,
  toolMissing(command: string, tool: string, fault: string, lacksToken: boolean) {
    const install = `Ask Kody's operator to install \`${tool}\`, or give it an \`installCommand\` under \`cliTools\` that works without root.`;
    return failure(
      "toolchain",
      `\`${command}\` needs \`${tool}\`, and ${fault}`,
      sections(install, lacksToken && GH_NEEDS_GRANT),
    );
  },
};
