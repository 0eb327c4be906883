import { render } from "preact";
import { Frame } from "./frame.tsx";
import { boot } from "./lib/api.ts";
import { routeOf, useAddress } from "./lib/router.ts";
import { applyTheme } from "./lib/theme.ts";
import { pages } from "./pages.tsx";
import { Empty } from "./parts/notes.tsx";
import { SignInPage } from "./sign-in-page.tsx";

function Dashboard() {
  const { pathname, searchParams } = useAddress();
  const route = routeOf(pathname);
  return (
    <Frame path={pathname}>
      {route ? (
        pages[route.path].show(searchParams, route.params)
      ) : (
        <Empty title="There is nothing at this address">
          Go to the <a href="/">overview</a>.
        </Empty>
      )}
    </Frame>
  );
}

applyTheme();
const root = document.body.appendChild(document.createElement("div"));
render(boot.viewer ? <Dashboard /> : <SignInPage query={new URLSearchParams(location.search)} />, root);
