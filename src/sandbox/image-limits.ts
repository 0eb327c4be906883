export const IMAGE_LIMITS = {
  /** GitHub's own limit on an attached image. */
  bytes: 10 * 2 ** 20,
  pixels: 100_000_000,
  /** Of the scaled image. Providers would scale a larger one down themselves, or charge more for it. */
  side: 1568,
  scaledBytes: 600_000,
};
