import type { JSX } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import { AccessPage } from './access/access-page.js'
import { AccountPage, SignInPage } from './access/account.js'
import { newTokens } from './access/new-tokens.js'
import { SIGNED_OUT } from './api.js'
import { allDrafts } from './drafts/draft.js'
import { UnsavedDrafts } from './drafts/editor.js'
import { WithHints } from './forms/hints.js'
import { MeContext, useGet, useHashSegments, useRights } from './hooks.js'
import { DialogHost } from './parts/dialog.js'
import { ErrorNotice } from './parts/notices.js'
import { PipelineEditor } from './pipelines/editor.js'
import { PIPELINE_HINTS } from './pipelines/hints.js'
import { PipelineList } from './pipelines/list.js'
import { PipelinePage } from './pipelines/page.js'
import { useStarters } from './pipelines/starters.js'
import { type NavigationSection, useOptions } from './plugin.js'
import type { SessionInfo } from './types.js'

/** Returns the sections, between Pipelines and the account, that the user may open. */
function useSections(): NavigationSection[] {
  const { plugins } = useOptions()
  const access = { path: 'access', label: 'Access', Page: AccessPage }
  return useRights().reads ? [...plugins.flatMap(({ sections = [] }) => sections), access] : []
}

function Page({ segments: [section, ...rest] }: { segments: string[] }): JSX.Element {
  const { writes } = useRights()
  const [name = '', mode] = rest
  const starter = useStarters().find(({ path }) => path === name)
  const open = useSections().find(({ path }) => path === section)
  if (open) return <open.Page key={section} segments={rest} />
  if (section === 'account') return <AccountPage />
  if (writes && section === 'start' && starter) return <starter.Page />
  if (writes && section === 'new-pipeline') return <PipelineEditor mode="copy" name={name} />
  if (writes && section === 'review-pipeline') return <PipelineEditor mode="review" name={name} />
  if (section !== 'pipelines' || !name) return <PipelineList />
  return writes && mode === 'edit' ? (
    <PipelineEditor mode="edit" name={name} />
  ) : (
    <PipelinePage key={name} name={name} />
  )
}

function Shell(): JSX.Element {
  const segments = useHashSegments()
  const { me } = useRights()
  const links = [{ path: 'pipelines', label: 'Pipelines' }, ...useSections(), { path: 'account', label: me.name }]
  const current = links.some(({ path }) => path === segments[0]) ? segments[0] : 'pipelines'
  const main = useRef<HTMLElement>(null)
  useEffect(() => {
    scrollTo(0, 0)
    // The link that was followed may have gone with its page, and the keyboard would start again from the top.
    if (document.activeElement === document.body) main.current?.focus({ preventScroll: true })
  }, [location.hash])
  useEffect(() => {
    // Unsaved drafts and the secrets of new tokens exist only in this page.
    const ask = (event: Event): void => {
      if (allDrafts.value.size > 0 || newTokens.value.length > 0) event.preventDefault()
    }
    addEventListener('beforeunload', ask)
    return () => removeEventListener('beforeunload', ask)
  }, [])
  return (
    <>
      <header class="top">
        <strong class="brand">Courier</strong>
        <nav aria-label="Sections">
          {links.map(({ path, label }) => (
            <a key={path} href={`#/${path}`} aria-current={path === current ? 'page' : undefined}>
              {label}
            </a>
          ))}
        </nav>
      </header>
      <main ref={main} tabIndex={-1}>
        <UnsavedDrafts current={location.hash} />
        <WithHints hints={PIPELINE_HINTS}>
          <Page segments={segments} />
        </WithHints>
      </main>
      <DialogHost />
    </>
  )
}

/** Shows the sign-in page until there is a session. `linkError` says why a sign-in link failed. */
export function Console({ linkError }: { linkError: Error | undefined }): JSX.Element {
  const { data, error, reload } = useGet<SessionInfo>('/session')
  const [stale, setStale] = useState(linkError)
  useEffect(() => {
    addEventListener(SIGNED_OUT, reload)
    return () => removeEventListener(SIGNED_OUT, reload)
  }, [reload])
  if (!data) return <ErrorNotice error={error} />
  const signedIn = (): void => {
    setStale(undefined)
    reload()
  }
  if (!data.user) return <SignInPage linkError={stale} onSignedIn={signedIn} />
  return (
    <MeContext.Provider value={data.user}>
      <Shell />
    </MeContext.Provider>
  )
}
