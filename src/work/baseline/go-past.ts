import type { Gate } from "../../environment/types.ts";
import { quote } from "../../shell.ts";

const SHELL = "/tmp/kody-go-past";

/** In the output of a gate that has come to the last of so many commands that it was to go past. */
export const wentPast = (count: number) => `kody: went past old failures (${count})`;

/** Commands with old failures, and the shell scripts in which they may stand. */
export interface Past {
  commands: string[];
  scripts: string[];
}

/**
 * The same gate, in which these commands say nothing and stop nothing, so that those after them get to run. Package
 * managers and make are given a shell that makes the same change in their scripts. Shell scripts are rewritten in the
 * gate's clone, which serves nothing else.
 */
export function goPast(gate: Gate, { commands, scripts }: Past): Gate {
  const muted = new Map(
    commands.map((command, index) => [
      command,
      ` { echo ${quote(wentPast(index + 1))}; ( ${command} ) >/dev/null 2>&1 || true; } `,
    ]),
  );
  const mute = [
    String.raw`joint=$'(&&|\n)'`,
    ...[...muted].map(
      ([command, instead]) =>
        `[[ $script =~ ^(.*$joint)?[[:blank:]]*${quote(command)}\\ *($joint.*)?$ ]] && script=\${BASH_REMATCH[1]}${quote(instead)}\${BASH_REMATCH[3]}`,
    ),
  ].join("\n");
  const shell = `#!/bin/bash\nscript=\${!#}\n${mute}\nexec bash "\${@:1:$#-1}" "$script"`;
  const before = [
    `printf '%s\\n' ${quote(shell)} >${SHELL}; chmod +x ${SHELL}`,
    `export npm_config_script_shell=${SHELL} MAKEFLAGS=SHELL=${SHELL}`,
    ...scripts.map(
      (path) =>
        `[ ! -f ${quote(path)} ] || (script=$(<${quote(path)})\n${mute}\nprintf '%s\\n' "$script" >${quote(path)})`,
    ),
  ];
  const script = gate.command.split(/(&&|\n)/).map((part) => muted.get(part.trim()) ?? part);
  return { ...gate, command: [...before, script.join("")].join("\n") };
}
