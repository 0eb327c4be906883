import { networkInterfaces } from "node:os";
import ipaddr from "ipaddr.js";

/** Where a connection is to go. `name` is in lower case, with no brackets and no final dot. */
export interface Target {
  name: string;
  port: number;
}

export const WEB_PORTS = [80, 443];
const MAX_NAME_LENGTH = 253;
const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");

/** The URL parser has already turned every spelling of an address, such as `0x7f.1`, into the usual one. */
export function targetOf(url: URL): Target {
  const name = url.hostname.replace(/^\[|\]$|\.$/g, "");
  return { name, port: Number(url.port) || (url.protocol === "https:" ? 443 : 80) };
}

export function parseWebUrl(text: string): URL | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const isWeb = url?.protocol === "http:" || url?.protocol === "https:";
  return isWeb && url.hostname.length <= MAX_NAME_LENGTH && /^[\w.:[\]-]+$/.test(url.hostname) ? url : undefined;
}

export function authorityOf({ name, port }: Target): string {
  return `${name.includes(":") ? `[${name}]` : name}:${port}`;
}

/** As people write a host in an allow-list. */
export function describeTarget(target: Target): string {
  return WEB_PORTS.includes(target.port) ? authorityOf(target).replace(/:\d+$/, "") : authorityOf(target);
}

/** Reads `name`, `*.name` or `name:port`, and also a pasted URL. With no port, it stands for 80 and 443. */
function parseHostRule(rule: string): { name: string; ports: number[]; isWildcard: boolean } | undefined {
  const written = rule.trim().replace(/^\w+:\/\/|\/.*$/g, "");
  const url = parseWebUrl(`http://${written.replace(/^\*\./, "")}`);
  const port = /:(\d+)$/.exec(written)?.[1];
  return (
    url && { name: targetOf(url).name, ports: port ? [Number(port)] : WEB_PORTS, isWildcard: written.startsWith("*.") }
  );
}

/** The ports that the rules open for a name. */
export function portsFor(rules: readonly string[], name: string): number[] {
  return rules
    .map(parseHostRule)
    .flatMap((rule) =>
      rule && (rule.isWildcard ? name.endsWith(`.${rule.name}`) : name === rule.name) ? rule.ports : [],
    );
}

export function matchesAny(rules: readonly string[], { name, port }: Target): boolean {
  return portsFor(rules, name).includes(port);
}

/** Whether a rule opens an address that is not on loopback. With no name to look up, only proxy settings lead there. */
export function namesAnAddress(rules: readonly string[]): boolean {
  return rules.map(parseHostRule).some((rule) => rule && ipaddr.isValid(rule.name) && !isLoopback(rule.name));
}

export function isLoopback(name: string): boolean {
  return name === "localhost" || (ipaddr.isValid(name) && ipaddr.process(name).range() === "loopback");
}

/** Each `name:port` on this machine's loopback that the rules open. */
export function loopbackAuthorities(rules: readonly string[]): string[] {
  return rules
    .map(parseHostRule)
    .flatMap((rule) =>
      rule && isLoopback(rule.name) ? rule.ports.map((port) => authorityOf({ name: rule.name, port })) : [],
    );
}

/** This machine's own addresses do not count: what listens on them is as private as what listens on loopback. */
export function isPublicAddress(address: string): boolean {
  if (!ipaddr.isValid(address)) return false;
  const parsed = ipaddr.process(address);
  if (parsed.range() !== "unicast" || (parsed.kind() === "ipv6" && !parsed.match(GLOBAL_IPV6))) return false;
  const own = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
  return !own.some((entry) => ipaddr.process(entry.address).toString() === parsed.toString());
}
