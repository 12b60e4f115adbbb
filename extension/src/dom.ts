/** Elements whose strings are always text. */

export type Child = Node | string | false | null | undefined;

export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((each): each is Node | string => Boolean(each)));
  return made;
}

export function button(label: string, act: () => unknown): HTMLButtonElement {
  const made = element("button", "rd-button", label);
  made.onclick = (event) => {
    event.stopPropagation();
    act();
  };
  return made;
}

export function describeError(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
