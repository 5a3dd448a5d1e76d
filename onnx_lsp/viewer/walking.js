// The arrow keys: down and up go from a box to a value and on to a box, and left and right choose among several.

/** @import { Host, Selection } from "./internal" */

export class Walk {
  /** @type {Selection[]} Those that the last step down or up could have led to. */
  #choices = [];

  /**
   * Returns where a key leads, if anywhere. `ends` are the values on the wires of the selected box.
   * @param {string} key @param {Selection} from @param {{ inputs: string[], outputs: string[] }} ends @param {Host} host
   */
  async step(key, from, ends, host) {
    const { chain, value, isValue } = from;
    if (key === "ArrowLeft" || key === "ArrowRight") {
      const at = this.#choices.findIndex(
        (each) => each.value === value && each.isValue === isValue && each.chain.at(-1) === chain.at(-1),
      );
      return at < 0 ? undefined : this.#choices.at((at + (key === "ArrowRight" ? 1 : -1)) % this.#choices.length);
    }
    const isDown = key === "ArrowDown";
    /** @type {Selection[]} */
    const choices =
      isValue && value
        ? (await host.ends(value))[isDown ? "readers" : "producers"].map((match) => ({ chain: match.chain, value }))
        : (isDown ? ends.outputs : ends.inputs).map((each) => ({ chain, value: each, isValue: true }));
    if (choices.length) this.#choices = choices;
    // A step back retraces the last one.
    return choices.find((each) => (isValue ? each.chain.at(-1) === chain.at(-1) : each.value === value)) ?? choices[0];
  }
}
