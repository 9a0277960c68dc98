export const IDENTITY_REASONS = {
  IdentityInUse: {
    meaning: "The identity is being deleted, but clusters still need it to manage or remove their resources.",
    fix: "Delete the clusters that the message names, or give them other credentials.",
  },
} as const;
