import type { FastifyReply } from "fastify";
import type { Settings } from "../../config/settings.ts";
import type { Boot } from "../api-types.ts";
import type { Viewer, Viewers } from "./viewers.ts";

/** Every page is this shell. The script reads the address, and draws the rest. */
export function sendPage(reply: FastifyReply, settings: Settings, viewers: Viewers, viewer: Viewer | undefined) {
  const { app, publicUrl = "", serverUrl } = settings;
  const boot: Boot = {
    viewer: viewer && { login: viewer.login, isAdmin: viewer.isAdmin },
    csrfToken: reply.generateCsrf(viewers.cookieOptions(reply.request)),
    gitHubUrl: serverUrl,
    // At the public address, since GitHub returns there and the cookie with the state must be found.
    gitHubSignIn: app.clientId && app.clientSecret && `${publicUrl}/auth/github`,
  };
  return reply.type("text/html; charset=utf-8").send(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="robots" content="noindex">
<title>Kody</title>
<link rel="icon" href="/assets/icon.svg">
<link rel="stylesheet" href="/assets/main.css">
<script type="application/json" id="boot">${JSON.stringify(boot).replaceAll("<", "\\u003c")}</script>
<script type="module" src="/assets/main.js"></script>
<body><noscript>Kody's dashboard needs JavaScript.</noscript></body>
</html>`);
}
