// Wires the buttons of tfnb's outputs in Colab. It runs once for each output, and several share a frame.
(() => {
  const kernel = globalThis.google?.colab?.kernel;

  const copy = async text => {
    try {
      await navigator.clipboard.writeText(text);
      return 'Copied.';
    } catch {
      // A sandboxed frame may be refused the clipboard API.
      const field = Object.assign(document.createElement('textarea'), { value: text });
      document.body.append(field);
      field.select();
      const copied = document.execCommand('copy');
      field.remove();
      return copied ? 'Copied.' : 'The browser refused. Open the fixed text, and copy it by hand.';
    }
  };

  const call = async args => {
    try {
      const result = await kernel.invokeFunction('tfnb.click', args, {});
      return result.data['application/json'].message;
    } catch {
      return 'The runtime did not answer: it may have restarted. Run the cell again for a new card.';
    }
  };

  for (const button of document.querySelectorAll('button[data-tfnb-copy], button[data-tfnb-call]')) {
    const { tfnbCopy, tfnbCall } = button.dataset;
    // An output from before the page was opened may not reach the kernel.
    if (button.onclick || (tfnbCall && !kernel?.accessAllowed)) {
      continue;
    }
    const status = button.parentElement.querySelector('[role=status]');
    button.style.display = '';
    button.onclick = async () => {
      if (button.ariaDisabled === 'true') {
        return;
      }
      button.ariaDisabled = 'true';
      status.textContent = tfnbCall ? 'Waiting for the runtime…' : '';
      const message = await (tfnbCall ? call(JSON.parse(tfnbCall)) : copy(JSON.parse(tfnbCopy)));
      status.textContent = message.replaceAll('`', '');
      button.ariaDisabled = 'false';
      button.focus({ preventScroll: true });
    };
  }
})();
