/** Names that a profile may list and that add no step, each with the reason why none is needed. */
export const alwaysDone: ReadonlyMap<string, string> = new Map([
  ["buildSyntheticPlugin", "The agent always has the profile's skills and subagents."],
  ["diagMcp", "An MCP server that does not start fails the run, with the cause."],
  ["loadMemoryContext", "Every prompt has the facts from `@kody remember`. `.kody/memory/` is not read."],
  ["setCommentTarget", "Kody answers where the command was given."],
  ["abortUnfinishedGitOps", "Kody commits the workspace's files, whatever state its `.git` is in."],
  ["stageMergeConflicts", "Kody commits the workspace's files, and refuses any that hold conflict markers."],
  ["saveTaskState", "Every run's result is stored in the task's state comment."],
  ["mirrorStateToPr", "An issue and its pull request are one task, with one state."],
  ["finalizeTerminal", "Every run settles its status and its label. Listing this makes `shipped` the default `phase`."],
  ["persistFlowState", "Each row of an orchestrator's table stores the flow as it acts."],
  ["advanceFlow", "A flow moves on whenever one of its commands ends."],
  ["writeRunSummary", "Every run has a page on Kody's dashboard."],
  ["writeAgentRunSummary", "Every run has a page on Kody's dashboard."],
]);
