import { ApiError, orRefusal } from './api-error.ts'
import type { KubeClient } from './client.ts'

export interface Identity {
  username?: string
  groups?: string[]
}

/** Undefined if the server does not say, as before Kubernetes 1.28. */
export async function whoAmI(kube: KubeClient): Promise<Identity | undefined> {
  const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews'
  const review = await orRefusal(
    kube.request<{ status: { userInfo: Identity } }>({ method: 'POST', path, body: {} }),
  )
  return review instanceof ApiError ? undefined : review.status.userInfo
}
