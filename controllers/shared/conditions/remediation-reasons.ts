export const REMEDIATION_REASONS = {
  Rebooting: {
    meaning: "The server was rebooted or powered on, and its Node has until the timeout to come back.",
    fix: "",
  },
  ServerBusy: {
    meaning: "Hetzner does not take the reboot now. If that lasts as long as the timeout, it counts as an attempt.",
    fix: "",
  },
  WaitingForHealthCheck: {
    meaning: "The MachineHealthCheck has yet to judge the Machine, or Cluster API cannot reach the workload cluster.",
    fix: "",
  },
  Replacing: {
    meaning: "A reboot did not or cannot help, and the Machine's owner was asked to replace it. The message says why.",
    fix: "If the Machine stays, its condition `OwnerRemediated` says what holds the owner back.",
  },
} as const;
