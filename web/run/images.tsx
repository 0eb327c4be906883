import type { Image } from "../../src/models/types.ts";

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
