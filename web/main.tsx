import { render } from "preact";
import { boot } from "./lib/api.ts";
import { useAddress } from "./lib/router.ts";
import { OverviewPage } from "./overview/page.tsx";
import { applyTheme, Frame } from "./parts/frame.tsx";
import { Empty } from "./parts/notes.tsx";
import { RunPage } from "./run/page.tsx";
import { RunsPage } from "./runs-page.tsx";
import { SignInPage } from "./sign-in-page.tsx";

function Page({ address: { pathname, searchParams } }: { address: URL }) {
  const id = pathname.match(/^\/runs\/(\w+)$/)?.[1];
  if (id) return <RunPage key={id} id={id} tab={searchParams.get("tab")} />;
  if (pathname === "/runs") return <RunsPage query={searchParams} />;
  if (pathname === "/") return <OverviewPage days={searchParams.get("days") === "7" ? 7 : 30} />;
  return (
    <Empty title="There is nothing at this address">
      Go to the <a href="/">overview</a>.
    </Empty>
  );
}

function Dashboard() {
  const address = useAddress();
  return (
    <Frame path={address.pathname}>
      <Page address={address} />
    </Frame>
  );
}

applyTheme();
const root = document.body.appendChild(document.createElement("div"));
render(boot.viewer ? <Dashboard /> : <SignInPage query={new URLSearchParams(location.search)} />, root);
