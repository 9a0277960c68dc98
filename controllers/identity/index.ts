import type { Context, Runnable } from "../shared/framework/index.ts";
import { identityController } from "./identity.ts";
import { secretKeeper } from "./secret-keeper.ts";

export function credentialControllers(context: Context): Runnable[] {
  // Identities and Secrets serve clusters of any shard, so they carry no watch-filter label.
  const unfiltered = { ...context, options: { ...context.options, watchFilter: undefined } };
  return [identityController(unfiltered), secretKeeper(unfiltered)];
}
