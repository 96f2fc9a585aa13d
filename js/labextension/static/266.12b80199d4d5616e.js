"use strict";(self.rspackChunktfnb=self.rspackChunktfnb||[]).push([[266],{646(r,t,e){var n=e(601),o=e.n(n),a=e(314),i=(e.n(a))()(o());i.push([r.id,`.tfnb-card {
  box-sizing: border-box;
  max-width: 920px;
  margin: 8px 0 4px;
  padding: 10px 14px;
  border: var(--jp-border-width) solid var(--jp-border-color2);
  border-left: 3px solid var(--jp-warn-color1);
  border-radius: 4px;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-family: var(--jp-ui-font-family);
  font-size: var(--jp-ui-font-size1);
  line-height: 1.5;
  overflow-wrap: anywhere;
}

.tfnb-card p {
  margin: 0;
}

.tfnb-card .tfnb-code {
  padding: 0 3px;
  border-radius: 3px;
  background: color-mix(in srgb, var(--jp-ui-font-color1) 8%, transparent);
  font-family: var(--jp-code-font-family);
  font-size: 0.94em;
}

.tfnb-head {
  display: flex;
  flex-wrap: wrap;
  align-items: baseline;
  justify-content: space-between;
  gap: 0 16px;
  margin-bottom: 2px;
}

.tfnb-title {
  color: var(--jp-ui-font-color0);
  font-size: 1.1em;
  font-weight: 600;
}

.tfnb-rule {
  font-family: var(--jp-code-font-family);
  font-size: 0.88em;
}

.tfnb-rule,
.tfnb-label,
.tfnb-note,
.tfnb-line,
.tfnb-summary {
  color: var(--jp-ui-font-color2);
}

/* Patches */

.tfnb-patch {
  margin-top: 10px;
}

.tfnb-patch-title {
  font-weight: 600;
}

.tfnb-later {
  padding-top: 8px;
  border-top: var(--jp-border-width) solid var(--jp-border-color2);
  font-size: 0.94em;
}

.tfnb-later .tfnb-patch-title {
  font-weight: normal;
}

.tfnb-choice {
  font-style: italic;
}

.tfnb-card .tfnb-warning {
  margin-top: 6px;
  padding: 3px 8px;
  border-radius: 3px;
  background: color-mix(in srgb, var(--jp-warn-color1) 22%, transparent);
  color: var(--jp-ui-font-color0);
  font-weight: 600;
}

.tfnb-diff,
.tfnb-command {
  max-height: 24em;
  margin: 4px 0 6px;
  overflow-y: auto;
  border-radius: 3px;
  font-family: var(--jp-code-font-family);
  font-size: 0.94em;
}

.tfnb-removed,
.tfnb-added {
  display: grid;
  grid-template-columns: 4ch 3ch minmax(0, 1fr);
  padding: 1px 6px 1px 0;
}

.tfnb-removed {
  background: color-mix(in srgb, var(--jp-error-color1) 14%, transparent);
}

.tfnb-added {
  background: color-mix(in srgb, var(--jp-success-color1) 17%, transparent);
}

.tfnb-line {
  text-align: right;
  user-select: none;
}

.tfnb-sign {
  text-align: center;
  user-select: none;
}

.tfnb-text {
  white-space: pre-wrap;
}

/* Controls */

.tfnb-command {
  padding: 4px 8px;
  white-space: pre-wrap;
  overflow-wrap: anywhere;
}

.tfnb-buttons {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 6px;
  margin-top: 8px;
}

.tfnb-button {
  padding: 2px 10px;
  border: var(--jp-border-width) solid var(--jp-border-color1);
  border-radius: 3px;
  background: transparent;
  color: inherit;
  font: inherit;
  cursor: pointer;
}

.tfnb-button:hover {
  background: var(--jp-layout-color2);
}

.tfnb-primary,
.tfnb-primary:hover {
  border-color: transparent;
  background: var(--jp-accept-color-normal, var(--jp-brand-color1));
  color: #fff;
}

.tfnb-primary:hover {
  filter: brightness(0.92);
}

.tfnb-button[aria-disabled='true'] {
  border-color: var(--jp-border-color2);
  background: transparent;
  color: var(--jp-ui-font-color3);
  cursor: not-allowed;
}

.tfnb-link {
  padding: 0;
  border: 0;
  background: none;
  color: var(--jp-content-link-color);
  font: inherit;
  text-align: left;
  cursor: pointer;
}

.tfnb-link:hover,
.tfnb-summary:hover {
  text-decoration: underline;
}

.tfnb-card :is(button, summary):focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: 1px;
}

.tfnb-why {
  margin-top: 8px;
}

.tfnb-summary {
  width: fit-content;
  cursor: pointer;
}

/* The status line stays in the page while empty, or screen readers would miss its first message. */

.tfnb-foot {
  display: flex;
  align-items: baseline;
  gap: 10px;
}

.tfnb-foot .tfnb-button {
  flex: none;
}

.tfnb-message:not(:empty) {
  display: block;
  margin-top: 6px;
  font-weight: 600;
}
`,""]),e.d(t,{},{A:i})},314(r){r.exports=function(r){var t=[];return t.toString=function(){return this.map(function(t){var e="",n=void 0!==t[5];return t[4]&&(e+="@supports (".concat(t[4],") {")),t[2]&&(e+="@media ".concat(t[2]," {")),n&&(e+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),e+=r(t),n&&(e+="}"),t[2]&&(e+="}"),t[4]&&(e+="}"),e}).join("")},t.i=function(r,e,n,o,a){"string"==typeof r&&(r=[[null,r,void 0]]);var i={};if(n)for(var c=0;c<this.length;c++){var p=this[c][0];null!=p&&(i[p]=!0)}for(var s=0;s<r.length;s++){var l=[].concat(r[s]);n&&i[l[0]]||(void 0!==a&&(void 0===l[5]||(l[1]="@layer".concat(l[5].length>0?" ".concat(l[5]):""," {").concat(l[1],"}")),l[5]=a),e&&(l[2]&&(l[1]="@media ".concat(l[2]," {").concat(l[1],"}")),l[2]=e),o&&(l[4]?(l[1]="@supports (".concat(l[4],") {").concat(l[1],"}"),l[4]=o):l[4]="".concat(o)),t.push(l))}},t}},601(r){r.exports=function(r){return r[1]}},665(r,t,e){e.r(t);var n=e(72),o=e.n(n),a=e(825),i=e.n(a),c=e(659),p=e.n(c),s=e(56),l=e.n(s),f=e(540),d=e.n(f),u=e(113),b=e.n(u),m=e(646),v={};v.styleTagTransform=b(),v.setAttributes=l(),v.insert=p().bind(null,"head"),v.domAPI=i(),v.insertStyleElement=d(),o()(m.A,v);let h=m.A&&m.A.locals?m.A.locals:void 0;e.d(t,{},{default:h})},72(r){var t=[];function e(r){for(var e=-1,n=0;n<t.length;n++)if(t[n].identifier===r){e=n;break}return e}function n(r,n){for(var o={},a=[],i=0;i<r.length;i++){var c=r[i],p=n.base?c[0]+n.base:c[0],s=o[p]||0,l="".concat(p," ").concat(s);o[p]=s+1;var f=e(l),d={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==f)t[f].references++,t[f].updater(d);else{var u=function(r,t){var e=t.domAPI(t);return e.update(r),function(t){t?(t.css!==r.css||t.media!==r.media||t.sourceMap!==r.sourceMap||t.supports!==r.supports||t.layer!==r.layer)&&e.update(r=t):e.remove()}}(d,n);n.byIndex=i,t.splice(i,0,{identifier:l,updater:u,references:1})}a.push(l)}return a}r.exports=function(r,o){var a=n(r=r||[],o=o||{});return function(r){r=r||[];for(var i=0;i<a.length;i++){var c=e(a[i]);t[c].references--}for(var p=n(r,o),s=0;s<a.length;s++){var l=e(a[s]);0===t[l].references&&(t[l].updater(),t.splice(l,1))}a=p}}},659(r){var t={};r.exports=function(r,e){var n=function(r){if(void 0===t[r]){var e=document.querySelector(r);if(window.HTMLIFrameElement&&e instanceof window.HTMLIFrameElement)try{e=e.contentDocument.head}catch(r){e=null}t[r]=e}return t[r]}(r);if(!n)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");n.appendChild(e)}},540(r){r.exports=function(r){var t=document.createElement("style");return r.setAttributes(t,r.attributes),r.insert(t,r.options),t}},56(r,t,e){r.exports=function(r){var t=e.nc;t&&r.setAttribute("nonce",t)}},825(r){r.exports=function(r){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=r.insertStyleElement(r);return{update:function(e){var n,o,a;n="",e.supports&&(n+="@supports (".concat(e.supports,") {")),e.media&&(n+="@media ".concat(e.media," {")),(o=void 0!==e.layer)&&(n+="@layer".concat(e.layer.length>0?" ".concat(e.layer):""," {")),n+=e.css,o&&(n+="}"),e.media&&(n+="}"),e.supports&&(n+="}"),(a=e.sourceMap)&&"u">typeof btoa&&(n+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(a))))," */")),r.styleTagTransform(n,t,r.options)},remove:function(){var r;null===(r=t).parentNode||r.parentNode.removeChild(r)}}}},113(r){r.exports=function(r,t){if(t.styleSheet)t.styleSheet.cssText=r;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(r))}}}}]);