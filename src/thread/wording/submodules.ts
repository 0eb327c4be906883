import { failure } from "../../errors.ts";
import { inlineCode } from "../../github/safe-text.ts";

export const submoduleWords = {
  notInstalled: (name: string) =>
    failure(
      "permission",
      `The submodule ${inlineCode(name)} is granted to this repository, but the App is not installed on it, so no work was begun.`,
      "Add it to the App's installation, or have Kody's operator take it out of `submodules`. Then comment `@kody retry`.",
    ),
  wouldLeak: (name: string) =>
    failure(
      "settings",
      `The submodule ${inlineCode(name)} is private and this repository is public, where Kody's comments could show its code. No work was begun.`,
      "Have Kody's operator take it out of `submodules` for this repository. Then comment `@kody retry`.",
    ),
};
