import type { Gate } from "../../environment/types.ts";
import { quote } from "../../shell.ts";

const SHELL = "/tmp/kody-go-past";

/** In the output of a gate that has come to the last of so many commands that it was to go past. */
export const wentPast = (count: number) => `kody: went past old failures (${count})`;

/**
 * The same gate, in which these commands say nothing and stop nothing, so that those after them get to run. Package
 * managers and make are given a shell that makes the same change in their scripts.
 */
export function goPast(gate: Gate, commands: string[]): Gate {
  const muted = new Map(
    commands.map((command, index) => [
      command,
      ` { echo ${quote(wentPast(index + 1))}; ( ${command} ) >/dev/null 2>&1 || true; } `,
    ]),
  );
  const shell = [
    "#!/bin/bash",
    `script=\${!#} joint=$'(&&|\\n)'`,
    ...[...muted].map(
      ([command, instead]) =>
        `[[ $script =~ ^(.*$joint)?\\ *${quote(command)}\\ *($joint.*)?$ ]] && script=\${BASH_REMATCH[1]}${quote(instead)}\${BASH_REMATCH[3]}`,
    ),
    `exec bash "\${@:1:$#-1}" "$script"`,
  ].join("\n");
  const script = gate.command.split(/(&&|\n)/).map((part) => muted.get(part.trim()) ?? part);
  const before = `printf '%s\\n' ${quote(shell)} >${SHELL}; chmod +x ${SHELL}
export npm_config_script_shell=${SHELL} MAKEFLAGS=SHELL=${SHELL}`;
  return { ...gate, command: `${before}\n${script.join("")}` };
}
