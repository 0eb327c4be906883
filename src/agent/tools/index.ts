export { defineTool } from "./define-tool.ts";
export { sandboxTools } from "./sandbox-tools.ts";
