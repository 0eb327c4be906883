export { type ControlName, controls } from "./controls.ts";
export { type Args, bindInputs, type Input, type Target } from "./inputs.ts";
export { type Control, interpret, type Meaning } from "./interpret.ts";
export { findMention, type Mention, mightMention } from "./mention.ts";
