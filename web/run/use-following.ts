import { useLayoutEffect, useRef } from "preact/hooks";

/** A reader this close to the end is following along. */
const FOLLOWING_PX = 80;

/** Props for a box that stays scrolled to its end as it grows, until the reader scrolls away. */
export function useFollowing<Box extends HTMLElement>() {
  const ref = useRef<Box>(null);
  const isFollowing = useRef(true);
  useLayoutEffect(() => {
    if (isFollowing.current) ref.current?.scrollTo(0, ref.current.scrollHeight);
  });
  function onScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: { currentTarget: Element }) {
    isFollowing.current = scrollHeight - scrollTop - clientHeight < FOLLOWING_PX;
  }
  return { ref, onScroll };
}
