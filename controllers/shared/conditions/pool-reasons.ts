export const POOL_REASONS = {
  WaitingForMachinePool: {
    meaning: "No MachinePool owns the pool, or its MachinePool now names another. The servers are left as they are.",
    fix: "Point the MachinePool's `infrastructureRef` at it, or delete it.",
  },
  MemberRefused: {
    meaning: "The Kubernetes API server refuses to create a HetznerMachine, for example over a quota or a label.",
    fix: "Correct what the message names.",
  },
  TooManyReplicas: {
    meaning: "The MachinePool asks for more servers than a pool may have. The pool keeps the size that it has.",
    fix: "Lower `spec.replicas`, or use several pools.",
  },
  ScalingUp: { meaning: "Fewer Nodes are ready than the MachinePool asks for.", fix: "" },
  RollingOut: { meaning: "Outdated servers are being replaced. The message says what differs.", fix: "" },
  RolloutStalled: {
    meaning: "No server was replaced within `progressDeadlineSeconds`. The old servers that are needed stay.",
    fix: "Correct or undo the change, or unblock the drain that the message names. The rollout goes on by itself.",
  },
} as const;
