// Runs alone in an empty sandbox: an image on standard input, the scaled one on standard output, its size on standard error.
import { buffer } from "node:stream/consumers";
import sharp from "sharp";
import { IMAGE_LIMITS } from "../image-limits.ts";

const { pixels, side, scaledBytes } = IMAGE_LIMITS;

async function scale(bytes: Buffer) {
  // The type is told from the bytes. Of an animation, this takes the first frame.
  const image = sharp(bytes, { limitInputPixels: pixels, autoOrient: true, failOn: "error" });
  image.resize(side, side, { fit: "inside", withoutEnlargement: true });
  // PNG keeps small text sharp. Only a photograph is too large for it.
  let scaled = await image.clone().png().toBuffer({ resolveWithObject: true });
  for (const quality of [85, 60, 25]) {
    if (scaled.data.length <= scaledBytes) break;
    scaled = await image
      .clone()
      .flatten({ background: "white" })
      .jpeg({ quality })
      .toBuffer({ resolveWithObject: true });
  }
  return scaled;
}

buffer(process.stdin)
  .then(scale)
  .then(
    ({ data, info: { format, width, height } }) => {
      process.stdout.write(data);
      console.error(`\n${JSON.stringify({ type: `image/${format}`, width, height })}`);
    },
    (error: Error) => {
      console.error(error.message);
      process.exitCode = 1;
    },
  );
