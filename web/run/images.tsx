import type { Image } from "../../src/models/types.ts";
import type { RunRecord } from "../../src/store/run-record.ts";

type Sized = Pick<Image, "id" | "width" | "height">;

function Picture({ runId, image: { id, width, height }, alt }: { runId: string; image: Sized; alt: string }) {
  const src = `/api/runs/${runId}/images/${id}`;
  return (
    <a class="picture" href={src} target="_blank" rel="noreferrer">
      <img src={src} width={width} height={height} alt={alt} loading="lazy" />
    </a>
  );
}

/** What the agent was shown. */
export function Images({ runId, images = [] }: { runId: string; images: Image[] | undefined }) {
  if (images.length === 0) return null;
  return (
    <div class="pictures">
      {images.map((image) => (
        <Picture key={image.id} runId={runId} image={image} alt={image.name} />
      ))}
    </div>
  );
}

/** What the agent submitted. */
export function Screenshots({ run: { id, progress } }: { run: RunRecord }) {
  return (
    <>
      {progress.screenshots?.map(({ caption, before, after }) => (
        <figure key={after.id} class="screenshots">
          <figcaption>{caption}</figcaption>
          <div class="pictures">
            {Object.entries({ Before: before, After: after }).map(
              ([when, image]) =>
                image && (
                  <div key={when}>
                    {before && <span class="field muted">{when}</span>}
                    <Picture runId={id} image={image} alt={`${when}: ${caption}`} />
                  </div>
                ),
            )}
          </div>
        </figure>
      ))}
    </>
  );
}
