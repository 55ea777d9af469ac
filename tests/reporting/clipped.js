// Lists the texts on the page that a reader cannot see whole.
() => {
  const faults = [];
  const screen = { left: 0, right: document.documentElement.clientWidth };
  if (document.documentElement.scrollWidth > screen.right) faults.push("the page scrolls sideways");
  const boxes = (node, start, end) => {
    const range = new Range();
    range.setStart(node, start);
    range.setEnd(node, end);
    return [...range.getClientRects()].filter((box) => box.width);
  };
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const parent = node.parentElement;
    const isForScreenReaders = parent.closest("thead")?.offsetWidth === 1;
    if (!node.data.trim() || !parent.checkVisibility() || isForScreenReaders) continue;
    const limits = [screen];
    for (let around = parent; around !== document.body; around = around.parentElement) {
      const clips = getComputedStyle(around).overflowX !== "visible";
      if (clips || around.matches("td, th, .tiles > div")) limits.push(around.getBoundingClientRect());
    }
    for (const word of node.data.matchAll(/\S+/g)) {
      const parts = boxes(node, word.index, word.index + word[0].length);
      const spills = parts.some((box) => limits.some((limit) => box.left < limit.left - 1 || box.right > limit.right + 1));
      if (spills) faults.push(`cut off: ${word[0]}`);
      const isFigure = /^[-+]?[\d.,]+%?$/.test(word[0]) && parent.closest("td, .tiles");
      if (isFigure && new Set(parts.map((box) => box.top)).size > 1) faults.push(`split: ${word[0]}`);
    }
  }
  return faults;
}
