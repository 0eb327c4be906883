export { Conversation } from "./conversation.ts";
export { runAgent } from "./loop.ts";
