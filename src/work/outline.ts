import type { Project } from "../environment/types.ts";
import type { Catalog } from "../profile/catalog.ts";
import type { Services } from "../services/services.ts";
import { outlineKind } from "../store/repositories.ts";

const MOST_LISTED = 100;

/** For the page of repositories, whose process cannot read a repository itself. Nothing waits for it. */
export function keepOutline({ store, log }: Services, repoId: number, catalog: Catalog, project: Project): void {
  const versions = [...Object.entries(project.tools), ...project.services.map(({ kind, version }) => [kind, version])];
  const short = (texts: string[]) => texts.slice(0, MOST_LISTED).map((text) => text.slice(0, 60));
  store
    .records(outlineKind)
    .set(repoId, {
      commit: catalog.commit,
      parts: short(versions.map(([name, version]) => (version === "*" ? `${name}` : `${name} ${version}`))),
      gates: short(project.gates.map(({ name }) => name)),
      unchecked: project.unchecked.length,
      usesSharedConfig: catalog.sources.some(({ isShared }) => isShared),
    })
    .catch((err) => log.warn({ err }, "could not store the outline of an environment"));
}
