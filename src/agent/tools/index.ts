export { asShown, defineTool } from "./define-tool.ts";
export { mcpTools } from "./mcp-tools.ts";
export { sandboxTools } from "./sandbox-tools.ts";
export { describeSkills, skillTool } from "./skill-tool.ts";
export { subagentTool } from "./subagent-tool.ts";
