import { type Uri, window } from "vscode";
import { plain } from "./messages";
import type { Server } from "./server";

interface Dimension {
  name: string;
  value: number | null;
  /** Where the size comes from, unless from the model itself. */
  origin?: string | null;
  conditions: string[];
}

/** Offers the list again after each size, until it is dismissed. */
export async function bindDimensions(server: Server, model: Uri): Promise<void> {
  for (;;) {
    const dimensions = await dimensionsOf(server, model);
    if (!dimensions.length) throw new Error("The model's inputs have no named dimensions.");
    const items = dimensions.map((dimension) => ({
      label: dimension.name,
      description: describe(dimension),
      detail: dimension.conditions.join(", "),
      dimension,
    }));
    const options = { title: "Bind dimensions", placeHolder: "Choose a dimension, or press Escape when done" };
    const chosen = (await window.showQuickPick(items, options))?.dimension;
    const size = chosen && (await askForSize(chosen));
    if (size === undefined) return;
    const own = dimensions.filter((each) => each === chosen || (each.value !== null && !each.origin));
    const dims = Object.fromEntries(own.map((each) => [each.name, each === chosen ? size : each.value]));
    await server.execute("bindDimensions", model, { dims });
  }
}

function describe({ value, origin }: Dimension): string {
  if (value === null) return "any size";
  return origin ? `= ${value}, from ${origin}` : `= ${value}`;
}

async function dimensionsOf(server: Server, model: Uri): Promise<Dimension[]> {
  return (await server.request<Dimension[] | null>("onnx/dimensions", model)) ?? [];
}

async function askForSize({ name, value, origin }: Dimension): Promise<number | null | undefined> {
  const answer = await window.showInputBox({
    prompt: plain(`The size of ${name}, or nothing for ${origin ? `the one from ${origin}` : "any size"}`),
    value: value?.toString(),
    validateInput: (text) => (/^\s*\d{0,15}\s*$/.test(text) ? undefined : "A size is a whole number, 0 or more."),
  });
  if (answer === undefined) return undefined;
  return answer.trim() ? Number(answer) : null;
}
