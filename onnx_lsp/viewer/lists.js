// Small helpers for arrays.

/** For an index that is known to be there. @template Item @param {Item[]} items @param {number} index */
export function nth(items, index) {
  return /** @type {Item} */ (items.at(index));
}

/** @template Key, Item @param {Map<Key, Item[]>} lists @param {Key} key @param {Item} item */
export function added(lists, key, item) {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}
