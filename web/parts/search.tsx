import { useEffect, useState } from "preact/hooks";
import { navigate, withQuery } from "../lib/router.ts";

const SEARCH_AFTER_MS = 150;

/** Keeps `q` in the address as it is typed. */
export function Search({ asked, placeholder }: { asked: string; placeholder: string }) {
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return;
    const timer = setTimeout(() => {
      navigate(withQuery({ q: typed, page: "" }), { replace: asked !== "" });
      setTyped((now) => (now === typed ? undefined : now));
    }, SEARCH_AFTER_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <label>
      Search
      <input
        type="search"
        placeholder={placeholder}
        maxLength={300}
        aria-keyshortcuts="/"
        value={typed ?? asked}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
    </label>
  );
}
