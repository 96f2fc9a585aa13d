import { LabIcon } from '@jupyterlab/ui-components';

/** A sticking plaster. The class gives it the theme's colour. */
export const icon = new LabIcon({
  name: 'tfnb:icon',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd" transform="rotate(-45 12 12)" d="M3.5 6.5h17a4 4 0 0 1 4 4v3
      a4 4 0 0 1-4 4h-17a4 4 0 0 1-4-4v-3a4 4 0 0 1 4-4zM7.5 8v8h9V8zM9.2 9.4h2v2h-2zM12.8 9.4h2v2h-2zM9.2 12.6h2v2h-2z
      M12.8 12.6h2v2h-2z"/>
  </svg>`
});
