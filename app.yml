# The GitHub App's manifest: the least that Kody's commands need.
# The App is private, and lacks the Workflows permission, unless the operator chooses otherwise at set-up.
name: Kody
description: Turns a comment into a checked pull request.

default_permissions:
  actions: read # the logs of failed jobs, for fix-ci
  checks: write # reading CI, and Kody's own check of its config
  contents: write # cloning, pushing, merging, tags and releases
  issues: write # comments, reactions and labels
  metadata: read # who may give commands, and branch rules
  pull_requests: write # pull requests and reviews
  statuses: read # CI that reports commit statuses

default_events:
  - check_run
  - check_suite
  - issue_comment
  - issues
  - pull_request
  - pull_request_review
  - pull_request_review_comment
  - push
  - status
