import type { Changes } from "../../config/changes.ts";
import { refusal } from "../http.ts";

/** A change that has been tested, and is ready to be saved. */
export interface Edit {
  /** Gets the latest changes. Gives what is new in them, and a line of the log for each value. No line holds a secret. */
  apply(current: Changes): Pick<Changes, "variables" | "serverConfig"> & { lines: string[] };
}

/** `field` is the path of the value in the request, with dots between its parts. */
export const refuseField = (field: string, message: string) => Object.assign(refusal(400, message), { field });
